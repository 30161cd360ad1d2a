name: a repeated ADD leaves a pod ready whose earlier sandbox was lost
steps:
  - gate: on
  - create: shop/a
  - kill: shop/a
  - advance: 25s
  - hold: {op: netns}
  - sandbox: shop/a
  - release: shop/a
  - late-add: {pod: shop/a, age: 0}
  - expect: {pod: shop/a, ready: true}
