name: when a lingering sandbox with the same IPs goes, what was seen of the live one still holds
steps:
  - create: shop/web
  - cni-add: {pod: shop/web, linger: true, address: same}
  - restart
  - kill: {pod: shop/web, lingering: true}
  - fail: {op: inspect, error: EIO}
  - advance: 11s
  - expect: {pod: shop/web, failedAt: inspect, ready: true}
