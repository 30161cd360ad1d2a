name: the lookups of 249 pods begin to hang, and the last pod of the round is still repaired within the verify interval
workers: 8
retry: {jitter: 0.1}
steps:
  - create: {pod: shop/stuck, count: 249}
  - create: shop/healthy
  - advance: 19s
  - hold: {op: netns, pod: shop/stuck-*}
  - tamper: {pod: shop/healthy, remove: xdp}
  - advance: 10s
  - expect: {pod: shop/healthy, enforced: true}
  - advance: 10s # until the hanging calls have timed out
  - mark
  - advance: 2m
  - expect: {lateChecks: 0}
