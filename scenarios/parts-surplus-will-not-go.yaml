name: a pod whose old part will not go is reported, and stays annotated and ready
parts: [xdp, ipset]
plans: {lean: [xdp]}
steps:
  - create: shop/web
  - fail: {op: ipset.detach, error: EBUSY}
  - plan: {pod: shop/web, use: lean}
  - advance: 1m
  - expect: {pod: shop/web, failedAt: ipset.detach, annotated: true, ready: true, warned: true, calls: {unannotate: 0}}
  # Nor does that count against it while a repeated ADD is looked into.
  - slow: 10ms
  - late-add: {pod: shop/web, age: 0}
  - expect: {pod: shop/web, ready: true}
  - converge
  - expect: {pod: shop/web, has: [xdp]}
