name: a step that drifts is repaired, and the annotation goes while it cannot be
parts: [xdp, ipset]
steps:
  - create: shop/web
  - tamper: {pod: shop/web, remove: ipset}
  - fail: {op: ipset.attach, error: EIO, at: 2}
  - advance: 10s
  - expect: {pod: shop/web, failedAt: ipset.attach, enforced: false, annotated: false, ready: false}
  - heal
  - advance: 10s
  - expect: {pod: shop/web, state: Annotated, enforced: true}
