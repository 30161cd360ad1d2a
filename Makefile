GO ?= go
TESTFLAGS ?=
LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= bin/golangci-lint-$(LINT_VERSION)
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF ?= bin/apidiff-$(APIDIFF_VERSION)

# DEPS=newest gives a target the versions of go.newest.mod, and not the oldest
# supported ones of go.mod. DEPS=oldest gives it the oldest supported Go too, which
# the go command fetches.
NEWEST := -modfile=$(CURDIR)/go.newest.mod
ifeq ($(DEPS),newest)
export GOFLAGS := $(shell $(GO) env GOFLAGS) '$(NEWEST)'
else ifeq ($(DEPS),oldest)
export GOTOOLCHAIN := go$(shell awk '$$1 == "go" {print $$2}' go.mod)
export GOEXPERIMENT := synctest
else ifneq ($(DEPS),)
$(error DEPS is "$(DEPS)": want newest, oldest, or nothing)
endif

.PHONY: help test test-oldest test-host update-newest image-binary test-kernel test-vm test-network test-node e2e lint apidiff tidy cross explore mutants soak fuzz bench dist test-dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

test: ## Run the tests that need no root; TESTFLAGS=-race adds the race detector, DEPS=newest the newest modules
	$(GO) test -short $(TESTFLAGS) ./...

test-oldest: ## Run those tests with the oldest supported Go, which the go command fetches
	$(MAKE) test DEPS=oldest

test-host: ## Fail if adding podenroll raises the versions of a daemon on the oldest supported ones
	scripts/test-host.sh

KERNEL_PACKAGES ?= ./backend/kernel/... ./internal/testnet/... ./test/kernel/... ./test/docs ./cmd/... ./examples/mesh ./examples/policy
test-kernel: ## As root: run the tests on the real kernel, in namespaces of their own
	$(GO) test -count=1 -p 1 -timeout 15m $(KERNEL_PACKAGES)

test-vm: ## Run the kernel tests on Debian's 6.1, which has no TCX, under qemu; KERNEL=6.12 picks that one
	scripts/test-vm.sh

test-node: ## Show under a real kubelet, in a VM, that a gate lets no first packet pass; TESTFLAGS=-test.run=TestNode/cni picks one
	scripts/test-node.sh $(TESTFLAGS)

VM_EXAMPLES := ./examples/mesh/internal/dataplane ./examples/redirector/internal/dataplane
test-network: ## Hold every hook to real packets on the networks that people run, in a VM, on Linux 6.12 and 6.1
	KERNEL=6.12 PACKAGES="./test/network $(VM_EXAMPLES)" scripts/test-vm.sh $(TESTFLAGS)
	KERNEL=6.1 PACKAGES=./test/network scripts/test-vm.sh $(TESTFLAGS)

e2e: ## As root: run the agent against a real API server
	scripts/e2e.sh

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	$(GO) vet ./...
	$(GOLANGCI_LINT) run

bin/golangci-lint-$(LINT_VERSION):
	GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

apidiff: $(APIDIFF) ## Fail if the exported API has changed incompatibly since the last release
	scripts/apidiff.sh $(APIDIFF)

bin/apidiff-$(APIDIFF_VERSION):
	GOBIN=$(CURDIR)/bin $(GO) install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/apidiff $@

tidy: ## Fail if go mod tidy would change go.mod, go.newest.mod or their sums
	$(GO) mod tidy -diff
	$(GO) mod tidy -diff '$(NEWEST)'

update-newest: ## Pin the newest versions that this Go can build, in go.newest.mod
	scripts/update-newest.sh

cross: ## Build for macOS and for arm64, without cgo
	CGO_ENABLED=0 GOOS=darwin $(GO) build ./...
	CGO_ENABLED=0 GOARCH=arm64 $(GO) build ./...

EXPLORE_SIZE ?= 110
explore: ## Crash and fail every call of the small scenarios, singly and in pairs
	$(GO) run ./cmd/podenroll replay --explore --max-size $(EXPLORE_SIZE) scenarios

mutants: ## Check that generated histories catch each deliberate fault in the code
	$(GO) run ./test/mutants

HISTORIES ?= 1000000
PLAN_HISTORIES ?= 200000
soak: ## Run a million random histories, and 200,000 with plans, from new seeds
	$(GO) test -count=1 -timeout 0 -v -run '^TestCore$$' ./proptest -rapid.checks=$(HISTORIES) -rapid.seed=0
	$(GO) test -count=1 -timeout 0 -v -run '^TestPlans$$' ./proptest -rapid.checks=$(PLAN_HISTORIES) -rapid.seed=0

FUZZTIME ?= 30s
fuzz: ## Fuzz the machine, the scenario reader and the cgroup parser, for FUZZTIME each
	$(GO) test -run '^$$' -fuzz FuzzMachine -fuzztime $(FUZZTIME) ./proptest
	$(GO) test -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZTIME) ./replay
	$(GO) test -short -run '^$$' -fuzz Fuzz -fuzztime $(FUZZTIME) ./backend/kernel/internal/discover

ROUNDS ?= 3
bench: ## Measure speed and memory, and say which requirements are met; the part on the real kernel needs root
	ROUNDS=$(ROUNDS) scripts/bench.sh

image-binary: ## Build every command into bin/, for examples/deploy/Dockerfile, with the newest versions
	CGO_ENABLED=0 GOOS=linux $(GO) build '$(NEWEST)' -trimpath -o bin/podenroll ./cmd/podenroll
	CGO_ENABLED=0 GOOS=linux $(GO) build '$(NEWEST)' -trimpath -ldflags '-s -w' -o bin/podenroll-cni ./cmd/podenroll-cni

dist: ## Build an archive of the source, the scenarios and static Linux binaries
	scripts/dist.sh

test-dist: ## Import and install the last commit from outside, by git URL and from the archive
	scripts/test-dist.sh
