name: a sandbox that the API has left behind does not vouch for the pod when its successor cannot be found
steps:
  - create: shop/web
  - sandbox: {pod: shop/web, linger: true}
  - sandbox: {pod: shop/web, silent: true, address: new}
  - advance: 30s
  - expect: {pod: shop/web, failedAt: netns, annotated: false, ready: false}
