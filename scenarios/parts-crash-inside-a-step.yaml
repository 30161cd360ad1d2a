name: a step that a crash leaves half done is finished by the next daemon
parts: [ipset]
steps:
  - crash: {after: ipset.attach, at: 2}
  - create: shop/web
  - expect: {running: false}
  - expect: {pod: shop/web, enforced: false, clean: false}
  - start
  - expect: {pod: shop/web, state: Annotated, enforced: true}
