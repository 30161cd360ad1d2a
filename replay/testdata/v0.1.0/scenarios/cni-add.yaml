name: a CNI add enforces a pod before the informer knows it, and updates without IPs erase nothing
steps:
  - watch: paused
  - create: {pod: shop/web, sandbox: false}
  - cni-add: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true}
  - watch: live
  - touch: shop/web
  - tamper: {pod: shop/web, remove: tc}
  - advance: 10s
  - expect: {pod: shop/web, state: Annotated, enforced: true}
  - mark
  - report: shop/web
  - touch: {pod: shop/web, ips: false}
  - touch: {pod: shop/web, stale: true}
  - expect: {calls: {netns: 0, inspect: 0, annotate: 0}}
