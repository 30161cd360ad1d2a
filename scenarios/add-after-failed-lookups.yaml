name: a pod that an ADD has brought back stays ready while its old IPs are tried
steps:
  - create: shop/web
  - kill: shop/web
  - restart
  - expect: {pod: shop/web, failedAt: netns, ready: false}
  - slow: 90ms
  - cni-add: shop/web
  - advance: 540ms
  - expect: {pod: shop/web, answer: enforced, ready: true}
  # The API's IPs now lead to the same sandbox, which needs no second proof.
  - advance: 90ms
  - expect: {pod: shop/web, ready: true}
  - converge
