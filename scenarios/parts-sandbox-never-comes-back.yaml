name: the step of a wanted pod whose sandbox is gone does not pass to the next holder of its IP
parts: [xdp, ipset]
steps:
  - create: shop/web
  - kill: shop/web
  - create: {pod: shop/other, enroll: false, address: reused}
  - advance: 10s
  - expect: {pod: shop/web, failedAt: netns, calls: {ipset.detach: 0}}
  - advance: 1h
  - expect: {pod: shop/web, failedAt: netns, calls: {ipset.detach: 1}}
  - sandbox: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true}
