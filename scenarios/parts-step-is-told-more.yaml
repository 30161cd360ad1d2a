version: 1
name: a step that failed after its whole effect loses nothing when it is told more
parts: [{name: certs, durable: true}]
plans:
  a: [xdp]
steps:
  - fail: {op: certs.attach, error: TooManyRequests, at: 2}
  - create: {pod: shop/c, plan: a}
  - sandbox: {pod: shop/*, silent: true, linger: true}
  - cni-add: shop/*
  - restart
  - plan: {pod: shop/*, use: unknown}
  - plan: {pod: shop/c, use: default}
  - report: shop/*
