name: new pods do not wait for the 2,500 failing pods that a start has found
workers: 8
retry: {jitter: 0.1}
steps:
  - fail: {op: xdp.attach, pod: shop/failing-*, error: EBUSY}
  - create: {pod: shop/failing, count: 2500}
  - slow: 50ms
  - restart
  - create: shop/at-once
  - advance: 2s
  - expect: {pod: shop/at-once, enforced: true}
  - create: {pod: shop/new, count: 16}
  - advance: 250ms
  - expect: {pod: shop/new-*, calls: {netns: 16}}
  - create: {pod: shop/burst, count: 100}
  - advance: 6s
  - expect: {pod: shop/burst-*, enforced: true}
