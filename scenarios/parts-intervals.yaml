name: each step is inspected at an interval of its own
parts: [{name: proxy, every: 1s}, {name: rules, every: 1m}]
steps:
  - create: shop/web
  - tamper: {pod: shop/web, remove: proxy}
  - advance: 1100ms
  - expect: {pod: shop/web, enforced: true}
  - tamper: {pod: shop/web, remove: rules}
  - advance: 55s
  - expect: {pod: shop/web, has: [proxy]}
  - advance: 5s
  - expect: {pod: shop/web, enforced: true}
