name: parts that hang go last in the next attempt
parts: [rules, proxy, xdp]
steps:
  - hold: {op: rules.attach}
  - hold: {op: proxy.attach}
  - create: shop/web
  - advance: 20s
  - expect: {pod: shop/web, has: []}
  - advance: 300ms
  - expect: {pod: shop/web, has: [xdp], annotated: false}
  - converge
