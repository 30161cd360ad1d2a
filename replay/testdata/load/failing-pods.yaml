name: 2,500 failing pods make no check late, hold up no new pod, and are all still retried
workers: 8
retry: {jitter: 0.1}
steps:
  - slow: 50ms
  - create: {pod: shop/healthy, count: 250}
  - advance: 20s
  - fail: {op: xdp.attach, error: EBUSY, pod: shop/failing-*}
  - create: {pod: shop/failing, count: 2500}
  - repeat:
      times: 40
      steps:
        - advance: 7777ms
        - create: shop/new
        - advance: 250ms # its first call has ended by now
        - expect: {pod: shop/new, calls: {netns: 1, inspect: {min: 1}}}
  - expect: {lateChecks: 0}
  - mark
  - advance: 5m
  - expect: {pod: shop/failing-2499, calls: {xdp.attach: {min: 1}}}
  - expect: {lateChecks: 0}
