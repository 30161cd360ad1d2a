name: a deleted pod keeps its programs for as long as its sandbox runs, across a restart
steps:
  - create: shop/web
  - delete: {pod: shop/web, force: true}
  - advance: 30s
  - expect: {pod: shop/web, state: Detaching, enforced: true}
  - restart
  - advance: 30s
  - expect: {pod: shop/web, state: Detaching, enforced: true}
  - kill: shop/web
  - advance: 10s
  - expect: {pod: shop/web, state: Unmanaged, clean: true}
