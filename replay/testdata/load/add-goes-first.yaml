name: an ADD goes before a burst of new pods, whatever updates come
workers: 2
steps:
  - slow: 50ms
  - create: {pod: shop/burst, count: 100}
  - create: {pod: shop/web, sandbox: false}
  - cni-add: shop/web
  - touch: shop/web
  - report: shop/web
  - advance: 350ms # one wait for a worker, and its six calls
  - expect: {pod: shop/web, answer: enforced}
  - expect: {pod: shop/burst-99, enforced: false}
