name: a plan that the dataplane does not know leaves the pod its parts
parts: [xdp, ipset]
steps:
  - create: shop/web
  - plan: {pod: shop/web, use: unknown}
  - advance: 1m
  - expect: {pod: shop/web, failedAt: inspect, has: [xdp, ipset], annotated: false, ready: true}
  - unenroll: shop/web
  - expect: {pod: shop/web, clean: true}
