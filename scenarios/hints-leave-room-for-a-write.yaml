name: a pod whose checks are slow gets its annotation in a storm of hints
writers: 1
steps:
  # The only writer is busy when shop/web is first seen enforced.
  - slow: {op: annotate, pod: shop/first, by: 3s}
  - create: shop/first
  - slow: {op: inspect, pod: shop/web, by: 300ms}
  - create: shop/web
  - repeat: {times: 50, steps: [{hint: shop/web}, {advance: 100ms}]}
  - expect: {pod: shop/web, annotated: true}
