name: hints do not use up the fast retries of an ADD whose sandbox is not found
steps:
  - create: shop/web
  - sandbox: {pod: shop/web, address: same}
  - late-add: shop/web
  - repeat: {times: 60, steps: [{hint: shop/web}, {advance: 100ms}]}
  - expect: {pod: shop/web, state: Annotated, answer: waiting}
  - advance: 1s
  - expect: {pod: shop/web, state: Annotated, answer: refused}
