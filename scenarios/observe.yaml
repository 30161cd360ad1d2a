name: a daemon that observes changes nothing, and tells what it would do
mode: observe
steps:
  - create: {pod: shop/web, count: 3}
  - expect: {pod: shop/*, state: Unmanaged, clean: true, annotated: false, would: [control.set, xdp.attach, tc.attach, annotate]}
  - restart: {mode: enforce}
  - restart: {mode: observe}
  - tamper: {pod: shop/web-1, remove: tc}
  - unenroll: shop/web-2
  - advance: 10s
  - expect: {pod: shop/web-0, would: []}
  - expect: {pod: shop/web-1, enforced: false, annotated: true, would: [tc.attach]}
  - expect: {pod: shop/web-2, enforced: true, would: [tc.detach, xdp.detach, control.clear, unannotate]}
  - converge
