name: when lookups fail, the condition survives an upgrade and not a reboot
steps:
  - create: shop/web
  - fail: {op: netns, error: EACCES}
  - restart: {program: v2}
  - advance: 10s
  - expect: {pod: shop/web, failedAt: netns, ready: true}
  - reboot
  - start
  - expect: {pod: shop/web, failedAt: netns, ready: false}
