name: after a restart, a pod whose API object shows no IP, or a stale one, is found by its marker and upgraded
steps:
  - create: {pod: shop/no-ip, sandbox: false}
  - create: shop/stale-ip
  - cni-add: {pod: shop/*, address: new}
  - mark
  - restart: {program: v2}
  - advance: 2m
  - expect: {pod: shop/*, state: Annotated, enforced: true, program: v2, calls: {annotate: 0, unannotate: 0}}
