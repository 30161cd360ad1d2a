name: a part that the host declares lost is set up again, whatever an inspection says
parts: [rules, proxy]
steps:
  - create: {pod: shop/web, count: 2}
  - mark
  - lost: {part: proxy, pod: shop/web-0}
  - expect: {calls: {proxy.attach: 1}}
  - lost: proxy
  - expect: {calls: {proxy.attach: 3, rules.attach: 0, unannotate: 0}}
  - expect: {pod: shop/*, state: Annotated, ready: true}
  # The last inspection no longer vouches for a pod that cannot have it back.
  - fail: {op: netns, error: EIO}
  - lost: {part: proxy, pod: shop/web-0}
  - expect: {pod: shop/web-0, failedAt: netns, ready: false}
