name: an older sandbox with the same IPs is found once a late ADD has been refused
retry: {initial: 1s, factor: 3, fast: 3, period: 2s, jitter: 0}
timeout: 1s
steps:
  - hold: {op: control.set}
  - create: shop/a
  - advance: 1s
  - sandbox: {pod: shop/a, linger: true, address: same}
  - cni-add: {pod: shop/a, address: new}
  - late-add: shop/a
  - converge
