name: a withdrawal that a new sandbox has overtaken is made again while the claim is false
timeout: 25s
steps:
  - create: shop/web
  - hold: {op: unannotate}
  - fail: {op: control.set, error: EPERM, times: 1}
  - sandbox: shop/web
  - hold: {op: tc.attach, stubborn: true}
  - sandbox: shop/web
  # The withdrawal times out, and the attach hangs. Then that is overtaken too.
  - advance: 30s
  - sandbox: shop/web
  - mark
  - advance: 21s
  - expect: {pod: shop/web, calls: {unannotate: 1}}
