name: a step stays while a program that depends on it does, also when their plan is forgotten
plans:
  strict: [rules, {name: tc, after: [rules]}]
steps:
  - create: {pod: shop/web, plan: strict}
  - crash
  - unenroll: shop/web
  - fail: {op: tc.detach, error: EBUSY}
  - start
  - expect: {pod: shop/web, failedAt: tc.detach, has: [rules, tc]}
  - converge
