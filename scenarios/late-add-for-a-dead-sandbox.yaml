name: an ADD for a sandbox that is gone is refused, also if its successor has its IPs, and disturbs nothing
steps:
  - create: shop/web
  - sandbox: {pod: shop/web, address: same}
  - late-add: shop/web
  - expect: {pod: shop/web, state: Annotated, answer: waiting, ready: true}
  - advance: 7s
  - expect: {pod: shop/web, state: Annotated, answer: refused, ready: true, warned: false, calls: {unannotate: 0}}
