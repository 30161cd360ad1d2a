name: a write that failed may have been applied, and the server's retry-after holds back writes alone
steps:
  - watch: paused
  - fail: {op: annotate, error: TooManyRequests, applied: true, retryAfter: 1m, times: 1}
  - create: {pod: shop/web, sandbox: false}
  - cni-add: shop/web
  - expect: {pod: shop/web, failedAt: annotate, annotated: true}
  - fail: {op: tc.attach, error: EBUSY}
  - tamper: {pod: shop/web, remove: tc}
  - advance: 59s
  - expect: {pod: shop/web, failedAt: tc.attach, annotated: true, calls: {tc.attach: {min: 5}}}
  - advance: 1s
  - expect: {pod: shop/web, failedAt: tc.attach, annotated: false}
