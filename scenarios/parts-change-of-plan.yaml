name: the old plan's parts go only when the new one's were seen in place, and then the host hears
plans:
  audit: [xdp, ipset]
  strict: [tc, ipset]
steps:
  - create: {pod: shop/web, count: 2, plan: audit}
  - fail: {op: tc.attach, error: EBUSY, pod: shop/web-1}
  - plan: {pod: shop/*, use: strict}
  - expect: {pod: shop/web-0, state: Annotated, has: [tc, ipset]}
  - expect: {pod: shop/web-1, failedAt: tc.attach, has: [xdp, ipset]}
  - expect: {unused: []}
  - heal
  - advance: 100ms
  - expect: {pod: shop/*, state: Annotated, has: [tc, ipset]}
  - expect: {unused: [audit]}
  - delete: shop/*
  - expect: {unused: [audit, strict]}
