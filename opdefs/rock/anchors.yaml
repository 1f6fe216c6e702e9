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
    - WritesLast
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
  examples:
    - {a: "tensor<2x3x4xf16>", b: "tensor<2x4x5xf16>", c: "tensor<2x3x5xf16>", storeMethod: set, result: "tensor<2x3x5xf16>"}
    - {a: "memref<4x3xi8>", b: "memref<4x5xi8>", c: "memref<3x5xi32>", aTransposed: unit, storeMethod: atomic_add}

any_conv:
  abstract: true
  description: >-
    A layout names its operand's dimensions in order: `g`, `k`, `c` and `0`, `1`... for the filter; `gi`, `ni`, `ci` and
    `0i`... for the input; `go`, `no`, `ko` and `0o`... for the output. `padding` is begin, end for each dimension.
  operands:
    filter: Buffer
    input: Buffer
    output: Buffer
  attributes:
    filter_layout: strings
    input_layout: strings
    output_layout: strings
    padding: indices
    strides: indices
    dilations: indices
  traits:
    - AllRanksMatch: [filter, input, output]
  format: "`(` operands `)` attr-dict `:` type(operands) (`->` type($result)^)?"
  let:
    spatial: filter.rank - 3
    channels: >-
      [filter.shape[index(filter_layout, name)] for name in ["g", "k", "c"]]
    inputs: >-
      [input.shape[index(input_layout, name)] for name in ["ni", "gi", "ci"]]
    outputs: >-
      [output.shape[index(output_layout, name)] for name in ["no", "go", "ko"]]
  rules:
    layouts:
      check: all(len(names) == filter.rank and distinct(names) for names in [filter_layout, input_layout, output_layout])
      message: each layout must name {filter.rank} distinct dimensions
    layout_names:
      check: >-
        all(name in filter_layout for name in ["g", "k", "c"]) and all(name in input_layout for name in ["ni", "gi", "ci"])
        and all(name in output_layout for name in ["no", "go", "ko"])
      message: the layouts must name g, k, c; ni, gi, ci; and no, go, ko
    window:
      check: len(strides) == len(dilations) == spatial and len(padding) == 2 * spatial
      message: "{spatial} spatial dimensions take as many strides and dilations, and twice as many paddings"
    steps:
      check: all(n > 0 for n in strides + dilations)
      message: strides and dilations must be positive, not {strides} and {dilations}
    channels_agree:
      check: inputs[1:] == channels[::2] and outputs == inputs[:1] + channels[:2]
      message: the filter's g, k, c {channels} do not fit the input's n, g, c {inputs} and the output's n, g, k {outputs}
    arithmetic:
      check: all_equal([v.element.is_float for v in [filter, input, output]])
      message: a filter of {filter.element} and an input of {input.element} do not go with an output of {output.element}

conv:
  extends: any_conv
  summary: "`output` is the grouped convolution of `input` with `filter`."
  results:
    result: {type: "Optional[Tensor]", equals: output}
  traits: [WritesLast]
  examples:
    - &conv
      filter: tensor<1x4x3x2x2xf32>
      input: tensor<2x1x3x5x5xf32>
      output: tensor<2x1x4x4x4xf32>
      result: tensor<2x1x4x4x4xf32>
      filter_layout: '["g", "k", "c", "0", "1"]'
      input_layout: '["ni", "gi", "ci", "0i", "1i"]'
      output_layout: '["no", "go", "ko", "0o", "1o"]'
      padding: [0, 0, 0, 0]
      strides: [1, 1]
      dilations: [1, 1]

conv_bwd_data:
  extends: any_conv
  summary: "The transpose of `conv`: it reads `filter` and `output`, and writes `input`."
  results:
    result: {type: "Optional[Tensor]", equals: input}
  traits:
    - WritesLast: [input, result]
  examples:
    - {<<: *conv, result: tensor<2x1x3x5x5xf32>}

reduce:
  summary: "`out` is the sum or the maximum of `in` along an axis, which keeps length 1."
  operands:
    in: Buffer
    out: Buffer
  attributes:
    reduceMethod: ReduceMethod
    axis: index
    blockSize: i32
    gridSize: i32
  results:
    result: {type: "Optional[Tensor]", equals: out}
  traits:
    - AllElementTypesMatch: [in, out]
    - WritesLast
  format: $reduceMethod $in `into` $out attr-dict `:` type($in) `into` type($out) (`->` type($result)^)?
  rules:
    axis_in_range:
      check: 0 <= axis < in_.rank
      message: axis {axis} is out of range for rank {in_.rank}
    lengths:
      check: out.shape == in_.shape[:axis] + [1] + in_.shape[axis + 1:]
      message: reducing {in_.shape} along axis {axis} does not give {out.shape}
  examples:
    - {in: "tensor<2x3xf32>", out: "tensor<2x1xf32>", result: "tensor<2x1xf32>", reduceMethod: sum, axis: 1, blockSize: 64, gridSize: 1}
    - {in: "memref<2x3xf16>", out: "memref<1x3xf16>", reduceMethod: max, axis: 0, blockSize: 64, gridSize: 1}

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
