name: a dead pod's step is undone without the IP that another pod has taken over
parts: [ipset]
steps:
  - create: shop/old
  - kill: shop/old
  - create: {pod: shop/new, address: reused}
  - delete: shop/old
  - expect: {pod: shop/old, clean: true}
  - expect: {pod: shop/new, enforced: true}
