name: a pod that was never ours and cannot be looked into does not hold up an uninstall
steps:
  - create: {pod: shop/stranger, enroll: false}
  - create: shop/ours
  - fail: {op: netns, error: EACCES}
  - uninstall
  - expect: {pod: shop/*, state: Unmanaged, clean: true, annotated: false}
