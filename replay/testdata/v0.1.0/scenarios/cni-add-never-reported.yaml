name: a pod that only a CNI add has named is let go with its sandbox, and taken up afresh if it is reported after all
steps:
  - watch: paused
  - create: {pod: shop/web, sandbox: false}
  - cni-add: shop/web
  - kill: shop/web
  - advance: 30s
  - expect: {pod: shop/web, state: Unmanaged, clean: true, annotated: false}
  - watch: live
  - expect: {pod: shop/web, state: Pending}
  - sandbox: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true}
