name: a bare sandbox still counts when its lead finds another with the same IPs
steps:
  - create: shop/web
  - fail: {op: xdp.attach, error: EBUSY, times: 1}
  - sandbox: {pod: shop/web, silent: true, address: same}
  - retry: shop/web
  - expect: {pod: shop/web, failedAt: xdp.attach, ready: false}
  - slow: 10ms
  - cni-add: {pod: shop/web, linger: true, address: same}
  - advance: 75ms
  - expect: {pod: shop/web, answer: enforced, ready: false}
  - converge
  - expect: {pod: shop/web, state: Annotated, ready: true}
