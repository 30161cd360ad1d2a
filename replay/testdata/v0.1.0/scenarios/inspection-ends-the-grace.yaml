name: once a pod can be inspected again, only a failed repair withdraws its annotation
steps:
  - create: {pod: shop/web, sandbox: false, annotated: true}
  - hold: {op: control.set, stubborn: true}
  - sandbox: shop/web
  - sandbox: shop/web
  - advance: 19s
  - expect: {pod: shop/web, annotated: true}
  - advance: 1s # the overtaken call is overdue, and the new attempt fails without it
  - expect: {pod: shop/web, failedAt: control.set}
  - advance: 6300ms
  - expect: {pod: shop/web, annotated: false}
