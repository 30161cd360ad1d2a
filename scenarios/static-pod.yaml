name: a static pod keeps its programs while its mirror is replaced, and is enforced when it starts under a Failed one
steps:
  - create: {pod: shop/web, static: true}
  - delete: {pod: shop/web, force: true}
  - mirror: shop/web
  - expect: {pod: shop/web, state: Annotated, annotated: true, calls: {xdp.attach: 1, annotate: 2}}
  - finish: shop/web
  - cni-add: shop/web
  - touch: shop/web
  - advance: 20s
  - expect: {pod: shop/web, answer: enforced, enforced: true}
  - report: shop/web
  - expect: {pod: shop/web, state: Annotated, ready: true}
