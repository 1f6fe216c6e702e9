version: 1
summary: The anchors that kernels are built around. All else in a function is fused into their loads and stores.

enums:
  StoreMethod:
    cases: [set, atomic_add, atomic_max]
