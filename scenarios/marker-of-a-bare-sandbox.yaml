version: 1
name: a marker keeps no pod ready whose sandbox is seen to lack a program
steps:
  - create: shop/a
  - expect: {pod: shop/a, ready: true}
  - crash
  - tamper: {pod: shop/a, remove: xdp}
  - fail: {op: netns, error: EIO}
  - start
  - advance: 1m
  - expect: {pod: shop/a, ready: false}
