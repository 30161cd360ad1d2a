name: a pod without an IP whose markers cannot be asked keeps its error when its annotation goes
steps:
  - create: {pod: shop/web, sandbox: false}
  - cni-add: shop/web
  - fail: {op: inspect, error: EPERM}
  - restart
  - advance: 7s
  - expect: {pod: shop/web, failedAt: inspect, annotated: false}
