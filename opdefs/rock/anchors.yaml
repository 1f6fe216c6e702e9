gemm:
  summary: "`c = a * b` on `[G,] M, K` and `[G,] K, N`, accumulated in f32 or i32. `tr` swaps an operand's last two dimensions."
  operands:
    a: Tensor | MemRef
    b: Tensor | MemRef
    c: Tensor | MemRef
  attributes:
    aTransposed: unit
    bTransposed: unit
    cTransposed: unit
    storeMethod: StoreMethod
  results:
    result: {type: "Optional[Tensor]", equals: c}
  traits:
    - AllRanksMatch: [a, b, c]
  format: >-
    (`tr` $cTransposed^)? $c `=` (`tr` $aTransposed^)? $a `*` (`tr` $bTransposed^)? $b
    `storeMethod` `=` $storeMethod attr-dict `:` type($c) `=` type($a) `*` type($b) (`->` type($result)^)?
  let:
    mk: a.shape[:-3:-1] if aTransposed else a.shape[-2:]
    kn: b.shape[:-3:-1] if bTransposed else b.shape[-2:]
    mn: c.shape[:-3:-1] if cTransposed else c.shape[-2:]
  rules:
    matrices:
      check: a.rank in (2, 3)
      message: operands have rank 2 or 3, not {a.rank}
      counterexample: {a: "tensor<1x2x3x4xf16>", b: "tensor<1x2x4x5xf16>", c: "tensor<1x2x3x5xf16>"}
    groups:
      check: a.shape[:-2] == b.shape[:-2] == c.shape[:-2]
      message: the operands {a.shape}, {b.shape} and {c.shape} differ in their group length
    lengths:
      check: mk[1] == kn[0] and mn == [mk[0], kn[1]]
      message: "{mk} times {kn} does not give {mn}"
    arithmetic:
      check: all(v.element.is_float for v in [a, b, c]) or all(v.element.is_integer for v in [a, b, c])
      message: "{a.element} times {b.element} cannot give {c.element}"
    tensors_have_a_result:
      check: is_a(c, Tensor) == (result is not None)
      message: has a result on tensors, and none on memrefs
  examples:
    - {a: "tensor<2x3x4xf16>", b: "tensor<2x4x5xf16>", c: "tensor<2x3x5xf16>", storeMethod: set, result: "tensor<2x3x5xf16>"}
    - {a: "memref<4x3xi8>", b: "memref<4x5xi8>", c: "memref<3x5xi32>", aTransposed: unit, storeMethod: atomic_add}

scatter:
  summary: "`data` with each of `updates` put at its index along an axis, the last of equals winning."
  description: Indices must be within the axis. This op is opgen's own; rocMLIR has no anchor for a scatter.
  operands:
    data: Tensor
    indices: Tensor[i32 | i64]
    updates: Tensor
  attributes:
    axis: i64
  results:
    result: {equals: data}
  traits:
    - Pure
    - AllRanksMatch: [data, updates]
    - AllShapesMatch: [indices, updates]
    - AllElementTypesMatch: [data, updates]
  rules:
    axis_in_range:
      check: 0 <= axis < data.rank
      message: axis {axis} is out of range for rank {data.rank}
    updates_inside:
      check: all(updates.shape[i] <= n for i, n in enumerate(data.shape) if i != axis)
      message: off axis {axis}, the updates {updates.shape} reach past the data {data.shape}
  examples:
    - {data: "tensor<5x3xf32>", indices: "tensor<2x3xi32>", updates: "tensor<2x3xf32>", axis: 0}
