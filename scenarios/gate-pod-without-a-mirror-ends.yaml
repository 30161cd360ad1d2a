name: a pod that only the runtime knows ends with its last sandbox
steps:
  - gate: on
  - restart: {synced: false}
  - create: {pod: infra/proxy, unlisted: true}
  - sandbox: infra/proxy
  - expect: {pod: infra/proxy, started: true, enforced: true}
  - delete: infra/proxy
  - expect: {pod: infra/proxy, state: Unmanaged, clean: true, warned: false}
