name: failing pods whose calls are 50 times slower than a check's make none late
workers: 8
retry: {jitter: 0.1}
steps:
  - slow: 1ms
  - create: {pod: shop/healthy, count: 250}
  - advance: 30s
  - slow: {by: 50ms, pod: shop/failing-*}
  - fail: {op: xdp.attach, pod: shop/failing-*, error: EBUSY}
  - create: {pod: shop/failing, count: 2500}
  - advance: 2m
  - expect: {lateChecks: 0}
