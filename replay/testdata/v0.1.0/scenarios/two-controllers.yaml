name: a fight over the annotation slows down, and is forgotten after one period of peace
steps:
  - create: shop/web
  - mark
  - repeat:
      times: 300
      steps:
        - tamper: {pod: shop/web, remove: annotation}
        - advance: 100ms
  - expect: {pod: shop/web, calls: {annotate: 8}} # at 0.1, 0.3, 0.7, 1.5, 3.1, 6.3, 16.3 and 26.3 s
  - advance: 20s
  - tamper: {pod: shop/web, remove: annotation}
  - expect: {pod: shop/web, state: Annotated, annotated: true}
