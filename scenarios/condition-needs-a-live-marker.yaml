name: the marker of a sandbox that went while the daemon was down does not keep the condition true
steps:
  - create: shop/web
  - crash
  - sandbox: {pod: shop/web, address: new}
  - fail: {op: netns, error: EIO}
  - start
  - advance: 100ms
  - expect: {pod: shop/web, failedAt: netns, ready: false}
