version: 1
name: a static pod that runs again while its intent is unknown is uninstalled like any other
steps:
  - create: {pod: shop/a, static: true}
  - finish: shop/a
  - unknown: shop/a
  - sandbox: shop/a
  - uninstall
  - expect: {pod: shop/a, annotated: false, clean: true}
