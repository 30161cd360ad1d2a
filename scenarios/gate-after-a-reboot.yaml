name: after a reboot, pods wait for a daemon that is late
steps:
  - gate: on
  - create: shop/web
  - reboot
  - advance: 1m
  - expect: {pod: shop/web, started: false, enforced: false}
  - start: {synced: false}
  - expect: {pod: shop/web, started: false}
  - sync
  - expect: {pod: shop/web, started: true, enforced: true}
  # Without the gate, it runs bare.
  - gate: off
  - reboot
  - expect: {pod: shop/web, started: true, enforced: false, annotated: true}
