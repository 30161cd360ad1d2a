name: a pod that never got a part, and whose lookup is stuck, does not hold up an uninstall
steps:
  - hold: {op: netns, stubborn: true}
  - create: shop/web
  - advance: 30s
  - uninstall
  - expect: {pod: shop/web, state: Unmanaged}
