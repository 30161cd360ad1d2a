name: a static pod starts without an API server, and keeps its programs through a restart
steps:
  - gate: on
  - restart: {synced: false}
  - create: {pod: infra/proxy, unlisted: true}
  - expect: {pod: infra/proxy, started: true, enforced: true, state: Attached, calls: {annotate: 0}}
  - sync
  - tamper: {pod: infra/proxy, remove: xdp}
  - advance: 10s
  - expect: {pod: infra/proxy, enforced: true}
  # The next daemon finds only its marker, and leaves it alone while it runs.
  - restart
  - expect: {pod: infra/proxy, enforced: true, state: Detaching}
  - mirror: infra/proxy
  - expect: {pod: infra/proxy, state: Annotated}
