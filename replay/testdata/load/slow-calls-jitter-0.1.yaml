name: with 250 pods at 50 ms a call, no check is late and a new pod starts within 200 ms
workers: 8
retry: {jitter: 0.1}
steps:
  - slow: 50ms
  - create: {pod: shop/web, count: 250}
  - advance: 30s
  - restart: {program: v2}
  - advance: 30s
  - repeat:
      times: 40
      steps:
        - create: shop/new
        - advance: 250ms # its first call has ended by now
        - expect: {pod: shop/new, calls: {netns: 1, inspect: {min: 1}}}
        - advance: 1111ms
  - expect: {pod: shop/*, state: Annotated}
  - expect: {lateChecks: 0}
