name: a step that outlives a reboot leaves no IP behind for a successor that it never set up
parts: [{name: certs, durable: true}]
steps:
  - create: shop/b
  - fail: {op: certs.attach, error: ENOENT, pod: shop/b, at: 1}
  - create: {pod: shop/b, address: reused}
  - reboot
  - converge
  - delete: shop/b
  - converge
