name: an annotation that cannot be written does not turn the condition false while a sandbox is looked at again
steps:
  - fail: {op: annotate, error: Unavailable}
  - create: shop/web
  - hold: {op: inspect}
  - late-add: {pod: shop/web, age: 0}
  - expect: {pod: shop/web, state: Attaching, ready: true}
