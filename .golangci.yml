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
          files: ["!$test", "!**/backend/kernel/**", "!**/internal/inflight/**", "!**/internal/testnet/**", "!**/examples/**"]
          deny:
            - {pkg: github.com/cilium/ebpf, desc: only backend/kernel with its inflight and the test network import ebpf}
            - {pkg: github.com/vishvananda, desc: only backend/kernel and the test network import netlink}
        clock:
          files: ["**/clock/*.go", "!$test"]
          allow: [$gostd, k8s.io/utils/clock]
        retry:
          files: ["**/retry/*.go", "!$test"]
          allow: [$gostd, github.com/podenroll/podenroll/clock, github.com/podenroll/podenroll/internal/backoff]
        backend:
          files: ["**/backend/**", "!**/backend/kernel/kerneltest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/backend
            - github.com/podenroll/podenroll/retry
            - github.com/podenroll/podenroll/internal/checkpoint
            - github.com/podenroll/podenroll/internal/fault
            - github.com/podenroll/podenroll/internal/inflight
            - github.com/podenroll/podenroll/internal/plans
            - github.com/podenroll/podenroll/internal/steptest
          deny: &module
            - {pkg: github.com/podenroll/podenroll, desc: "not a layer that this one may import"}
        kernel-root:
          files: ["**/backend/kernel/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/asm$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal
            - github.com/podenroll/podenroll/internal/inflight$
            - github.com/podenroll/podenroll/internal/plans$
            - github.com/podenroll/podenroll/retry$
        kernel-cgroup:
          files: ["**/backend/kernel/internal/cgroup/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/bpflink$
            - github.com/podenroll/podenroll/backend/kernel/internal/fsread$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/internal/inflight$
        kernel-helpers:
          files: ["**/backend/kernel/internal/failure/*.go", "**/backend/kernel/internal/fsread/*.go", "**/backend/kernel/internal/point/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
        kernel-rtnl:
          files: ["**/backend/kernel/internal/rtnl/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/vishvananda/netlink
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
        kernel-netns:
          files: ["**/backend/kernel/internal/netns/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/fsread$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-bpflink:
          files: ["**/backend/kernel/internal/bpflink/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
        kernel-programs:
          files: ["**/backend/kernel/internal/programs/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/asm$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
        kernel-tailcalls:
          files: ["**/backend/kernel/internal/tailcalls/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/internal/inflight$
        kernel-pins:
          files: ["**/backend/kernel/internal/pins/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/bpflink$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/fsread$
            - github.com/podenroll/podenroll/backend/kernel/internal/netns$
            - github.com/podenroll/podenroll/backend/kernel/internal/point$
        kernel-drift:
          files: ["**/backend/kernel/internal/drift/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend/kernel/internal/bpflink$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/fsread$
            - github.com/podenroll/podenroll/backend/kernel/internal/netns$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-discover:
          files: ["**/backend/kernel/internal/discover/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/fsread$
            - github.com/podenroll/podenroll/backend/kernel/internal/netns$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-neighbours:
          files: ["**/backend/kernel/internal/neighbours/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/cilium/ebpf
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/netns$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-hook:
          files: ["**/backend/kernel/internal/hook/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/netns$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/backend/kernel/internal/point$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
            - github.com/podenroll/podenroll/internal/inflight$
        kernel-xdp:
          files: ["**/backend/kernel/internal/hook/xdp/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/asm$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/bpflink$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-tcx:
          files: ["**/backend/kernel/internal/hook/tcx/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/cilium/ebpf$
            - github.com/cilium/ebpf/link$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend/kernel/internal/bpflink$
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
        kernel-clsbpf:
          files: ["**/backend/kernel/internal/hook/clsbpf/*.go", "!$test"]
          allow:
            - github.com/podenroll/podenroll/backend/kernel/internal/failure$
            - $gostd
            - github.com/cilium/ebpf$
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        kernel-tc:
          files: ["**/backend/kernel/internal/hook/tc/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf$
            - github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx$
            - github.com/podenroll/podenroll/backend/kernel/internal/pins$
            - github.com/podenroll/podenroll/backend/kernel/internal/programs$
            - github.com/podenroll/podenroll/backend/kernel/internal/rtnl$
        contract:
          files: ["**/backend/*.go", "!$test"]
          allow: [$gostd, github.com/podenroll/podenroll/internal/checkpoint, github.com/podenroll/podenroll/retry]
        plans:
          files: ["**/internal/plans/*.go", "!$test"]
          allow: [$gostd, github.com/podenroll/podenroll/backend$, github.com/podenroll/podenroll/retry]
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
          allow: [$gostd, go.yaml.in/yaml/v3, golang.org/x/text, github.com/podenroll/podenroll/internal/recordfile]
        replay-cluster:
          files: ["**/replay/internal/cluster/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm$
        replay-recorded:
          files: ["**/replay/internal/recorded/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm$
            - github.com/podenroll/podenroll/retry
            - k8s.io/utils/ptr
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
            - github.com/podenroll/podenroll/gate$
            - github.com/podenroll/podenroll/internal/backoff
            - github.com/podenroll/podenroll/retry
          deny: *module
        nri:
          files: ["**/gate/nri/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/containerd/nri/pkg/api$
            - github.com/containerd/nri/pkg/stub$
            - github.com/podenroll/podenroll/clock
            - github.com/podenroll/podenroll/gate$
            - github.com/podenroll/podenroll/internal/backoff
            - github.com/podenroll/podenroll/retry
        cni-plugin:
          files: ["**/gate/cni/plugin/*.go", "**/gate/cni/internal/wire/*.go", "**/cmd/podenroll-cni/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/containernetworking/cni/pkg
            - github.com/podenroll/podenroll/gate/cni/internal/wire$
            - github.com/podenroll/podenroll/gate/cni/plugin$
        cni-daemon:
          files: ["**/gate/cni/*.go", "**/gate/cni/internal/install/*.go", "**/gate/cni/internal/server/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/podenroll/podenroll/clock
            - github.com/podenroll/podenroll/gate$
            - github.com/podenroll/podenroll/gate/cni/internal
            - github.com/podenroll/podenroll/internal/plain
        metrics:
          files: ["**/metrics/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/backend$
            - github.com/podenroll/podenroll/fsm
            - github.com/podenroll/podenroll/gate$
            - github.com/podenroll/podenroll/internal/plain
          deny: *module
        ops:
          files: ["**/ops/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/podenroll/podenroll/fsm$
            - github.com/podenroll/podenroll/internal/recordfile$
            - github.com/podenroll/podenroll/metrics$
            - github.com/podenroll/podenroll/replay$
          deny: *module
        cmd:
          files: ["**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/podenroll/podenroll/proptest, desc: the CLI does not link rapid}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The oldest supported go-internal has no successor to it.
      - {linters: [staticcheck], text: testscript.RunMain is deprecated}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/podenroll/podenroll]
