name: a pod that cannot be inspected loses its annotation when the fast retries' time has passed, and not before
steps:
  - create: shop/blind
  - fail: {op: netns, error: EIO}
  - restart
  - create: {pod: shop/no-sandbox, sandbox: false, annotated: true}
  - advance: 6299ms
  - expect: {pod: shop/*, annotated: true}
  - advance: 1ms
  - expect: {pod: shop/blind, failedAt: netns, annotated: false, enforced: true}
  - expect: {pod: shop/no-sandbox, state: Pending, annotated: false}
