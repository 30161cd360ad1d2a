name: a daemon without an annotation neither writes nor reads one
annotation: false
steps:
  - create: shop/web
  - create: {pod: shop/other, enroll: false, annotated: true}
  - expect: {pod: shop/web, state: Annotated, enforced: true, annotated: false}
  - tamper: {pod: shop/web, remove: xdp}
  - converge
  - unenroll: shop/web
  - expect: {pod: shop/web, state: Unmanaged, clean: true}
  - expect: {pod: shop/other, annotated: true}
  - expect: {calls: {annotate: 0, unannotate: 0}}
