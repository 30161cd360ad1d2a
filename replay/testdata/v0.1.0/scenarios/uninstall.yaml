name: an uninstall removes every part and annotation, whatever the intent
steps:
  - create: shop/wanted
  - create: shop/unknown
  - create: shop/forced
  - unknown: shop/unknown
  - delete: {pod: shop/forced, force: true}
  - uninstall
  - create: shop/later
  - expect: {pod: shop/*, state: Unmanaged, clean: true, annotated: false}
