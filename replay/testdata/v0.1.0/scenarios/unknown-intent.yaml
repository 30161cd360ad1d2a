name: a pod of unknown intent is left exactly as it is
steps:
  - create: shop/web
  - unknown: shop/web
  - mark
  - restart: {program: v2}
  - advance: 1h
  - expect: {pod: shop/web, annotated: true, program: v1, calls: {netns: 0, inspect: 0, unannotate: 0}}
  - enroll: shop/web
  - expect: {pod: shop/web, state: Annotated, program: v2, calls: {annotate: 0}}
