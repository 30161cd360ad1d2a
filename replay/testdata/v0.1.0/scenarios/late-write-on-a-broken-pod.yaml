name: a write that lands long after its timeout, on a pod that has broken since, is withdrawn at once
steps:
  - hold: {op: annotate, stubborn: true}
  - create: shop/web
  - advance: 1m
  - fail: {op: xdp.attach, error: EBUSY}
  - tamper: {pod: shop/web, remove: xdp}
  - advance: 15s
  - expect: {pod: shop/web, state: Failed, failedAt: xdp.attach, calls: {annotate: 1, unannotate: 0}}
  - release
  - expect: {pod: shop/web, annotated: false, calls: {annotate: 1, unannotate: 1}}
