name: a hint that comes during an inspection causes another
steps:
  - create: shop/web
  - hold: {op: inspect}
  - advance: 10s
  - hint: shop/web
  - mark
  - release
  - advance: 1s
  - expect: {calls: {inspect: 1}}
