view:
  abstract: true
  operands:
    input: Shaped
  results:
    output: Shaped
  traits: [Pure, ViewLike, AllElementTypesMatch]

transpose:
  extends: view
  summary: Dimension `i` of the result is dimension `permutation[i]` of the input.
  attributes:
    permutation: ints
  rules:
    is_permutation:
      check: sorted(permutation) == range(input.rank)
      message: "{permutation} is not a permutation of the {input.rank} dimensions of the input"
  results:
    output:
      shape: "[input.shape[i] for i in permutation]"
      infer:
        strides: "[input.strides[i] for i in permutation]"
  examples:
    - {input: "<2x3x4xf32, 12x4x1>", permutation: [2, 0, 1]}
  rewrites:
    identity:
      when: permutation == range(input.rank)
      to: input
      example: {permutation: [0, 1, 2]}
    merge:
      match: {input: "transpose(x, permutation=first)"}
      to: transpose(x, permutation=[first[i] for i in permutation])
      example: {first: [1, 0, 2]}

reshape:
  extends: view
  summary: The same elements in row-major order, in another shape. One of `dims` may be -1.
  attributes:
    dims: ints
  rules:
    static_input:
      check: is_static(input.shape)
      message: cannot reshape {input.shape}, which has a dynamic length
    one_open_length:
      check: count(dims, -1) <= 1
      message: at most one of dims may be -1, but they are {dims}
    open_length_is_determined:
      check: -1 not in dims or 0 not in dims
      message: dims {dims} mix -1 with 0
      counterexample: {input: "<0x3xf32, 3x1>", dims: [0, -1], output: "<0x3xf32, 3x1>"}
    dims_match_result:
      check: len(dims) == output.rank and all(d in (-1, n) for d, n in zip(dims, output.shape))
      message: dims {dims} do not describe the result shape {output.shape}
    same_count:
      check: prod(input.shape) == prod(output.shape)
      message: the input has {prod(input.shape)} elements, but the result {prod(output.shape)}
  results:
    output:
      infer:
        shape: "[prod(input.shape) // -prod(dims) if d == -1 else d for d in dims]"
  examples:
    - {input: "<2x3x4xf32, 12x4x1>", dims: [6, 4]}
    - {input: "<2x3x4xf32, 12x4x1>", dims: [4, -1, 2]}
  rewrites:
    identity:
      to: input
      example: {dims: [2, 3, 4]}
    merge:
      match: {input: reshape(x)}
      to: reshape(x, dims=dims)
      example: {dims: [2, 12]}

window:
  abstract: true
  attributes:
    axes: ints
    starts: ints
    ends: ints
  let:
    window: >-
      [ends[index(axes, i)] - starts[index(axes, i)] if i in axes else n for i, n in enumerate(input.shape)]
  rules:
    one_range_per_axis:
      check: len(axes) == len(starts) == len(ends)
      message: axes {axes}, starts {starts} and ends {ends} must be equally long
    axes_in_range:
      check: all(0 <= a < input.rank for a in axes)
      message: axes {axes} must be from 0 to {input.rank - 1}
    axes_distinct:
      check: distinct(axes)
      message: axes {axes} repeat an axis
    ranges_inside:
      check: all(0 <= s < e <= input.shape[a] for a, s, e in zip(axes, starts, ends))
      message: starts {starts} and ends {ends} on axes {axes} are not ranges within the shape {input.shape}

slice:
  extends: window
  summary: Along each of `axes`, the elements from its start up to but not including its end.
  operands:
    input: Shaped
  traits: [Pure, ViewLike, AllElementTypesMatch]
  results:
    output:
      shape: window
      infer: {strides: input.strides}
  examples:
    - {input: "<4x6xf32, 6x1>", axes: [0, 1], starts: [1, 2], ends: [3, 4]}
  rewrites:
    whole:
      when: is_static(input.shape)
      to: input
      example: {starts: [0, 0], ends: [4, 6]}

insert_slice:
  extends: window
  summary: "`input` with the window that `slice` would take replaced by `update`."
  operands:
    update: Shaped
    input: Shaped
  traits: [Pure, AllElementTypesMatch]
  rules:
    update_fills_window:
      check: update.shape == window
      message: the update has the shape {update.shape}, but the window {window}
  results:
    output:
      shape: input.shape
  examples:
    - {update: "<2x2xf32, 2x1>", input: "<4x6xf32, 6x1>", axes: [0, 1], starts: [1, 2], ends: [3, 4]}

stretch:
  abstract: true
  extends: view
  attributes:
    out_lens: ints
  results:
    output:
      infer: {shape: out_lens}

broadcast:
  extends: stretch
  summary: Dimension `i` of the input becomes dimension `axis + i` of the result. Lengths of 1 stretch.
  attributes:
    axis: i64
  rules:
    input_fits:
      check: 0 <= axis <= output.rank - input.rank
      message: an input of rank {input.rank} does not fit at axis {axis} of a result of rank {output.rank}
    input_stretches:
      check: stretches(input.shape, output.shape[axis:axis + input.rank])
      message: the shape {input.shape} does not stretch to {output.shape} at axis {axis}
    out_lens: &out_lens
      warning: true
      check: out_lens == output.shape
      message: out_lens {out_lens} differs from the result shape {output.shape}, which is what counts
  examples:
    - {input: "<3xf32, 1>", axis: 1, out_lens: [2, 3, 4], output: "<2x3x4xf32, 0x1x0>"}

multibroadcast:
  extends: stretch
  summary: Stretch lengths of 1 and add dimensions.
  description: >-
    If the rank grows and the dimensions of the result that are longer than 1 and have a stride other than 0 are
    just the input's long dimensions, those hold the input. Otherwise the shapes align on the right, as in NumPy.
  let:
    long: "[n for n in input.shape if n != 1]"
    strided: "[n for n, s in zip(output.shape, output.strides) if n != 1 and s != 0]"
  rules:
    input_stretches:
      check: stretches(input.shape, output.shape) or (input.rank < output.rank and long == strided)
      message: the shape {input.shape} does not stretch to {output.shape} with the strides {output.strides}
    out_lens: *out_lens
  examples:
    - {input: "<3xf32, 1>", out_lens: [2, 3], output: "<2x3xf32, 0x1>"}
    - {input: "<3xf32, 1>", out_lens: [2, 3, 4], output: "<2x3x4xf32, 0x1x0>"}

squeeze:
  extends: view
  summary: Drop the listed dimensions, which have length 1; or all such, if none is listed.
  attributes:
    axes: {type: ints, default: []}
  let:
    dropped: "[a % input.rank for a in axes]"
  rules:
    axes_in_range:
      check: all(-input.rank <= a < input.rank for a in axes)
      message: axes {axes} are out of range for rank {input.rank}
    axes_distinct:
      check: distinct(dropped)
      message: axes {axes} repeat an axis
    unit_lengths:
      check: all(input.shape[a] == 1 for a in dropped)
      message: axes {axes} of the shape {input.shape} must have length 1
  results:
    output:
      shape: "[n for i, n in enumerate(input.shape) if (i not in dropped if len(axes) > 0 else n != 1)]"
  examples:
    - {input: "<1x3x1xf32, 3x1x1>", axes: [0, -1]}
    - {input: "<1x3x1xf32, 3x1x1>"}

unsqueeze:
  extends: view
  summary: Add dimensions of length 1, at the listed positions of the result.
  attributes:
    axes: ints
  let:
    rank: input.rank + len(axes)
    added: "[a % rank for a in axes]"
  rules:
    axes_in_range:
      check: all(-rank <= a < rank for a in axes)
      message: axes {axes} are out of range for a result of rank {rank}
    axes_distinct:
      check: distinct(added)
      message: axes {axes} repeat an axis
  results:
    output:
      shape: "[1 if i in added else input.shape[i - len([a for a in added if a < i])] for i in range(rank)]"
  examples:
    - {input: "<2x3xf32, 3x1>", axes: [0, -1]}
