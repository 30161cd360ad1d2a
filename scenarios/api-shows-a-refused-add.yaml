name: the API shows the sandbox of a refused ADD while the pod cannot be inspected
timeout: 1s
steps:
  - restart: {synced: false}
  - create: shop/b
  - cni-add: {pod: shop/b, address: new}
  - late-add: shop/*
  - hold: {op: inspect}
  - advance: 32s
  - converge
  - expect: {pod: shop/b, ready: true, enforced: true}
