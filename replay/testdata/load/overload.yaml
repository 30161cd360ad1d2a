name: checks that cannot all be in time show as late, and still leave calls for retries and new pods
workers: 2
steps:
  - create: {pod: shop/web, count: 400}
  - slow: 50ms
  - fail: {op: xdp.attach, error: EBUSY, pod: shop/failing}
  - advance: 1m
  - create: shop/failing
  - advance: 10s
  - expect: {pod: shop/failing, calls: {xdp.attach: {min: 3}}}
