version: 1
name: an overcome failure does not make a pod unready while its old parts go
parts: [ipset]
plans:
  a: [tc]
steps:
  - hold: {op: ipset.detach, pod: shop/a}
  - create: shop/a
  - kill: shop/a
  - plan: {pod: shop/a, use: a}
  - sandbox: shop/a
  - late-add: shop/a
  - expect: {pod: shop/a, ready: true}
