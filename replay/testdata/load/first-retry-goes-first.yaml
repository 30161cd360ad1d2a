name: one failure does not send a new pod behind 2,500 that have failed for long
workers: 8
retry: {jitter: 0.1}
steps:
  - fail: {op: xdp.attach, pod: shop/failing-*, error: EBUSY}
  - create: {pod: shop/failing, count: 2500}
  - slow: 50ms
  - advance: 2m
  - fail: {op: netns, pod: shop/new, error: EBUSY, times: 1}
  - create: shop/new
  - advance: 1s
  - expect: {pod: shop/new, enforced: true}
