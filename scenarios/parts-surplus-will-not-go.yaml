name: a pod whose old part will not go is reported, and stays annotated and ready
parts: [xdp, ipset]
plans: {lean: [xdp]}
steps:
  - create: shop/web
  - fail: {op: ipset.detach, error: EBUSY}
  - plan: {pod: shop/web, use: lean}
  - advance: 1m
  - expect: {pod: shop/web, failedAt: ipset.detach, annotated: true, ready: true, warned: true, calls: {unannotate: 0}}
  - converge
  - expect: {pod: shop/web, has: [xdp]}
