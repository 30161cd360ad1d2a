name: a small burst starts within 200 ms, and is not held up by checks that have time
workers: 8
retry: {jitter: 0.1}
steps:
  - slow: 50ms
  - create: {pod: shop/web, count: 250}
  - advance: 1m
  - create: {pod: shop/new, count: 16}
  - advance: 200ms
  - expect: {pod: shop/new-*, calls: {netns: 16}}
  - advance: 1s
  - expect: {pod: shop/new-*, enforced: true}
  - advance: 20s
  - expect: {lateChecks: 0}
