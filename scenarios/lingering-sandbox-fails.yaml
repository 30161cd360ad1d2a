name: a lingering sandbox that cannot be enforced costs the annotation, and keeps the new one from nothing
steps:
  - create: shop/web
  - foreign: {pod: shop/web, hook: xdp}
  - cni-add: {pod: shop/web, linger: true}
  - expect: {pod: shop/web, answer: enforced, enforced: true, failedAt: xdp.attach, annotated: false}
  - tamper: {pod: shop/web, remove: tc}
  - advance: 100ms
  - expect: {pod: shop/web, enforced: true}
  - kill: {pod: shop/web, lingering: true}
  - advance: 1s
  - expect: {pod: shop/web, state: Annotated, enforced: true}
