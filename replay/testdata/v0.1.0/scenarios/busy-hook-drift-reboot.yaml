name: a busy hook, a program that vanishes, and a reboot
steps:
  - fail: {op: xdp.attach, error: EBUSY, pod: shop/web-1, times: 8}
  - create: {pod: shop/web, count: 3}
  - advance: 32s
  - expect: {pod: shop/*, state: Annotated, enforced: true}
  - tamper: {pod: shop/web-2, remove: tc}
  - advance: 18s
  - expect: {pod: shop/web-2, state: Annotated, enforced: true}
  - reboot
  - advance: 10s
  - fail: {op: tc.attach, error: ENOMEM, pod: shop/web-0, times: 6}
  - start
  - expect: {pod: shop/web-0, state: Failed, annotated: false}
  - advance: 15s
  - expect: {pod: shop/*, state: Annotated, enforced: true}
