name: with a gate, a pod starts only once it is enforced
steps:
  - gate: on
  - fail: {op: tc.attach, error: EBUSY, times: 2}
  - create: shop/web
  - expect: {pod: shop/web, started: false, failedAt: tc.attach}
  # A pod that is not wanted passes at once.
  - create: {pod: shop/plain, enroll: false}
  - expect: {pod: shop/plain, started: true, clean: true}
  - advance: 300ms
  - expect: {pod: shop/web, started: true, enforced: true, annotated: true}
