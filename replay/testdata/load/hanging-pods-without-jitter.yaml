name: without jitter too, hanging pods make no healthy pod's check late
workers: 8
steps:
  - create: {pod: shop/stuck, count: 48}
  - create: shop/healthy
  - advance: 19s
  - hold: {op: netns, pod: shop/stuck-*}
  - advance: 1m
  - expect: {lateChecks: 0}
