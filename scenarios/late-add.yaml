name: an ADD for an older sandbox that arrives last takes nothing from the one that runs
steps:
  - create: {pod: shop/web, sandbox: false}
  - sandbox: {pod: shop/web, silent: true}
  - cni-add: {pod: shop/web, linger: true}
  - report: shop/web
  - late-add: shop/web
  - expect: {pod: shop/web, state: Annotated, enforced: true, answer: enforced}
  - tamper: {pod: shop/web, remove: tc}
  - advance: 11s
  - expect: {pod: shop/web, state: Annotated, enforced: true}
  - kill: {pod: shop/web, lingering: true}
  - advance: 20s
  - expect: {pod: shop/web, state: Annotated, enforced: true, ready: true, warned: false, calls: {unannotate: 0}}
