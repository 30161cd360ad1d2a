name: an interface that appears later is drift, and one that fails does not hold up the others
steps:
  - create: shop/web
  - advance: 10s
  - fail: {op: xdp.attach, error: EPERM, interfaces: [1]}
  - interface: shop/web
  - interface: shop/web
  - advance: 10s
  - expect: {pod: shop/web, failedAt: xdp.attach, enforced: false, annotated: false}
  - heal
  - advance: 9s # a permanent error skips the fast retries
  - expect: {pod: shop/web, state: Failed}
  - retry: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true}
