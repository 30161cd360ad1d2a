name: a hint brings a check forward, and a storm of them defeats no backoff
steps:
  - create: shop/web
  - advance: 11s
  - tamper: {pod: shop/web, remove: xdp}
  - hint: shop/web
  - expect: {pod: shop/web, enforced: true}
  # A storm gets four checks a second.
  - mark
  - repeat: {times: 200, steps: [{hint: shop/web}, {advance: 10ms}]}
  - expect: {calls: {inspect: 8}}
  # A failing pod gets its seven attempts in ten seconds, and no more.
  - advance: 10s
  - fail: {op: xdp.attach, error: EBUSY}
  - tamper: {pod: shop/web, remove: xdp}
  - mark
  - repeat: {times: 1000, steps: [{hint: shop/web}, {advance: 10ms}]}
  - expect: {calls: {xdp.attach: 7}}
