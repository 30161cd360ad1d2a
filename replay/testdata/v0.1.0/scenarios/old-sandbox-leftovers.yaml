name: a detach that fails on one interface still clears what an earlier sandbox left
steps:
  - create: shop/web
  - fail: {op: control.set, error: EIO}
  - sandbox: shop/web
  - fail: {op: tc.detach, error: EBUSY, interfaces: [0], times: 1}
  - unenroll: shop/web
  - expect: {pod: shop/web, failedAt: tc.detach}
  - advance: 100ms
  - expect: {pod: shop/web, state: Unmanaged, clean: true, calls: {tc.detach: 1}}
