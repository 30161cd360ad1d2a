name: a little of everything, to be recorded
retry: {jitter: 0.1}
steps:
  - create: shop/web
  - fail: {op: xdp.attach, pod: shop/db, error: EBUSY, times: 3}
  - create: {pod: shop/db, annotated: true}
  - hold: {op: annotate, pod: shop/cache}
  - create: {pod: shop/cache, sandbox: false}
  - cni-add: shop/cache
  - advance: 11s
  - release
  - retry: shop/cache
  - delete: shop/web
  - restart: {program: v2}
  - uninstall
