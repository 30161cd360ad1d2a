name: a sandbox that goes before the API says why raises no warning, unless no reason comes
steps:
  - create: shop/job
  - create: shop/terminating
  - create: shop/lost
  - terminate: shop/terminating
  - kill: shop/*
  - advance: 20s
  - finish: shop/job
  - expect: {pod: shop/*, warned: false}
  - advance: 10s
  - expect: {pod: shop/lost, warned: true}
  - expect: {pod: shop/terminating, warned: false}
