name: a step whose state outlives a reboot is found by its own list
parts: [{name: certs, durable: true}]
steps:
  - create: shop/gone
  - create: shop/web
  - crash
  - delete: shop/gone
  - reboot
  - expect: {pod: shop/gone, clean: false}
  - start
  - expect: {pod: shop/gone, clean: true}
  - expect: {pod: shop/web, state: Annotated, enforced: true}
  - delete: shop/web
  - expect: {leftovers: 0}
