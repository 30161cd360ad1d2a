version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,*testing.B,*rapid.T"}]
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: var-naming
    # The layers of docs/architecture.md. Tests may reach across them.
    depguard:
      rules:
        kubernetes:
          files: ["!$test", "!**/kube/**", "!**/cmd/**", "!**/examples/**", "!**/test/e2e/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: only kube and cmd import client-go}
            - {pkg: k8s.io/api, desc: only kube and cmd import Kubernetes types}
        bpf:
          files: ["!$test", "!**/backend/kernel/**", "!**/internal/testnet/**", "!**/examples/**"]
          deny:
            - {pkg: github.com/cilium/ebpf, desc: only backend/kernel and the test network import ebpf}
            - {pkg: github.com/vishvananda, desc: only backend/kernel and the test network import netlink}
        clock:
          files: ["**/clock/*.go", "!$test"]
          allow: [$gostd, k8s.io/utils/clock]
        retry:
          files: ["**/retry/*.go", "!$test"]
          allow: [$gostd, github.com/podenroll/podenroll/clock, github.com/podenroll/podenroll/internal/backoff]
        backend:
          files: ["**/backend/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/backend
            - github.com/podenroll/podenroll/retry
            - github.com/podenroll/podenroll/internal/fault
          deny: &module
            - {pkg: github.com/podenroll/podenroll, desc: "not a layer that this one may import"}
        contract:
          files: ["**/backend/*.go", "!$test"]
          allow: [$gostd, github.com/podenroll/podenroll/retry]
        callerr:
          files: ["**/fsm/internal/callerr/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/retry
        noticelimit:
          files: ["**/fsm/internal/noticelimit/*.go", "!$test"]
          allow:
            - $gostd
        workers:
          files: ["**/fsm/internal/workers/*.go", "!$test"]
          allow:
            - $gostd
        sched:
          files: ["**/fsm/internal/sched/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/clock
        podstate:
          files: ["**/fsm/internal/podstate/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm/internal/callerr
            - github.com/podenroll/podenroll/fsm/internal/sched
            - github.com/podenroll/podenroll/internal/backoff
            - github.com/podenroll/podenroll/retry
        tape:
          files: ["**/fsm/internal/tape/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm/internal/callerr
            - github.com/podenroll/podenroll/fsm/internal/podstate
            - github.com/podenroll/podenroll/fsm/internal/sched
            - github.com/podenroll/podenroll/retry
        fsm:
          files: ["**/fsm/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/qmuntal/stateless
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/clock
            - github.com/podenroll/podenroll/fsm/internal
            - github.com/podenroll/podenroll/internal/backoff
            - github.com/podenroll/podenroll/retry
        replay:
          files: ["**/replay/**", "**/proptest/**", "!$test"]
          deny:
            - {pkg: github.com/podenroll/podenroll/kube, desc: replay and proptest need no cluster}
            - {pkg: github.com/podenroll/podenroll/metrics, desc: replay and proptest lie below metrics}
        replay-source:
          files: ["**/replay/internal/source/*.go", "!$test"]
          allow: [$gostd, go.yaml.in/yaml/v3, golang.org/x/text]
        replay-cluster:
          files: ["**/replay/internal/cluster/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm$
        replay-oracle:
          files: ["**/replay/internal/oracle/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/clock
            - github.com/podenroll/podenroll/fsm$
            - github.com/podenroll/podenroll/replay/internal/cluster
            - github.com/podenroll/podenroll/retry
        kube:
          files: ["**/kube/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/clock
            - github.com/podenroll/podenroll/fsm
            - github.com/podenroll/podenroll/internal/backoff
            - github.com/podenroll/podenroll/retry
          deny: *module
        metrics:
          files: ["**/metrics/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm
            - github.com/podenroll/podenroll/internal/plain
          deny: *module
        cmd:
          files: ["**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/podenroll/podenroll/proptest, desc: the CLI does not link rapid}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/podenroll/podenroll]
