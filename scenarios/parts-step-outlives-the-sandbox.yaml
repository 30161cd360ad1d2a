name: a step on the host is undone when its sandbox has gone, by a daemon that never set it
parts: [xdp, ipset]
steps:
  - create: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true, has: [xdp, ipset], calls: {ipset.attach: 1, tc.attach: 0}}
  - crash
  - delete: shop/web
  - expect: {pod: shop/web, clean: false}
  - start
  - expect: {pod: shop/web, clean: true, calls: {ipset.detach: 1}}
