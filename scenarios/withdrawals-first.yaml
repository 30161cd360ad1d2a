name: a false annotation is removed before the writes that have waited longer
writers: 1
steps:
  - create: shop/broken
  - slow: {op: annotate, by: 3s}
  - create: {pod: shop/new, count: 6}
  - fail: {op: xdp.attach, error: EPERM}
  - tamper: {pod: shop/broken, remove: xdp}
  - advance: 12s
  - expect: {pod: shop/broken, annotated: false}
  - expect: {calls: {annotate: 6}} # of 7 pods: one still waits
