name: a pod in phase Failed keeps its programs until its sandbox goes, and its annotation while that is true
steps:
  - create: shop/web
  - finish: {pod: shop/web, force: true}
  - restart
  - advance: 30s
  - expect: {pod: shop/web, state: Detaching, enforced: true, annotated: true}
  - tamper: {pod: shop/web, remove: tc}
  - advance: 10s
  - expect: {pod: shop/web, state: Detaching, annotated: false, clean: false}
  - kill: shop/web
  - advance: 10s
  - expect: {pod: shop/web, state: Unmanaged, clean: true}
