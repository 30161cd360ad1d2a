name: a pod whose dead sandbox's IP has gone to another pod is not protected, and leaves that one alone
steps:
  - create: shop/old
  - kill: shop/old
  - create: {pod: shop/heir, address: reused}
  - advance: 10s
  - expect: {pod: shop/old, failedAt: netns, ready: false}
  - kill: shop/heir
  - create: {pod: shop/stranger, address: reused, enroll: false}
  - advance: 20s
  - expect: {pod: shop/stranger, enforced: false}
  - expect: {pod: shop/old, failedAt: netns, annotated: false}
