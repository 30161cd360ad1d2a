name: a part that fails holds up only the parts that depend on it
parts: [rules, {name: proxy, after: [rules]}, xdp]
steps:
  - fail: {op: rules.attach, error: EBUSY}
  - create: shop/web
  - expect: {pod: shop/web, failedAt: rules.attach, has: [xdp], annotated: false, calls: {proxy.attach: 0}}
  - heal
  - advance: 100ms
  - expect: {pod: shop/web, state: Annotated, has: [rules, proxy, xdp]}
  # Teardown goes the other way.
  - fail: {op: proxy.detach, error: EBUSY}
  - unenroll: shop/web
  - expect: {pod: shop/web, failedAt: proxy.detach, has: [rules, proxy], annotated: true}
  - converge
