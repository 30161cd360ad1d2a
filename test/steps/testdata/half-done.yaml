name: the pod goes while a crash has left its step half done
parts: [xdp, ipset]
steps:
  - crash: {after: ipset.attach, at: 2}
  - create: shop/web
  - delete: shop/web
  - expect: {pod: shop/web, clean: false}
  - start
  - expect: {pod: shop/web, clean: true}
