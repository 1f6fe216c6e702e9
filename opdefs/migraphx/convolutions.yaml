sliding:
  abstract: true
  description: "`padding` lists all the beginnings, then all the ends. `padding_mode` only records how it was chosen."
  attributes:
    padding: ints
    stride: ints
    dilation: ints
    group: i64
    padding_mode: Optional[i64]
    perf_config: Optional[string]
  traits:
    - Pure
    - AllRanksMatch: [input, filter]
    - AllElementTypesMatch: [input, filter]
  let:
    spatial: input.rank - 2
    reach: "[d * (k - 1) + 1 for d, k in zip(dilation, filter.shape[2:])]"
    padded: "[padding[i] + padding[i + spatial] for i in range(spatial)]"
  rules:
    has_spatial_dimensions:
      check: spatial >= 1
      message: needs a batch, channels and a spatial dimension, but the input has rank {input.rank}
    window_lengths:
      check: len(stride) == len(dilation) == spatial and len(padding) == 2 * spatial
      message: >-
        {spatial} spatial dimensions need as many strides and dilations and twice as many paddings, not
        {stride}, {dilation} and {padding}
    positive_steps:
      check: min(stride + dilation + [group]) >= 1
      message: stride {stride}, dilation {dilation} and group {group} must be positive
    padding_not_negative:
      check: min(padding) >= 0
      message: padding {padding} must not be negative
    known_padding_mode:
      when: padding_mode is not None
      check: 0 <= padding_mode <= 2
      message: padding_mode must be 0, 1 or 2, not {padding_mode}
    filter_not_empty:
      check: min(filter.shape[2:]) >= 1
      message: the filter {filter.shape} has no taps
    groups_divide_filters:
      check: filter.shape[0] % group == 0 or not is_static(filter.shape)
      message: group {group} does not divide the {filter.shape[0]} filters

forward:
  abstract: true
  extends: sliding
  let:
    lengths: "[(n + p - r) // s + 1 for n, p, r, s in zip(input.shape[2:], padded, reach, stride)]"
  rules:
    channels:
      check: input.shape[1] == filter.shape[1] * group
      message: the input has {input.shape[1]} channels, but {group} groups of the filter take {filter.shape[1] * group}
    filter_fits:
      check: min(lengths) >= 1
      message: a filter that reaches {reach} does not fit the input {input.shape[2:]} with padding {padding}

convolution:
  extends: forward
  summary: Slide filters `[K, C / group, ...]` over an input `[N, C, ...]`, accumulating in f32.
  operands:
    input: Shaped[Real | Float8]
    filter: Shaped
  results:
    output:
      type: Shaped[Real | Float8]
      shape: "[input.shape[0], filter.shape[0]] + lengths"
      infer: {element: input.element}
  examples:
    - &plane
      input: <1x4x5x5xf32, 100x25x5x1>
      filter: <6x2x3x3xf32, 18x9x3x1>
      padding: [1, 0, 1, 0]
      stride: [1, 2]
      dilation: [1, 1]
      group: 2
      padding_mode: 0
    - &line {input: "<2x3x4xf16, 12x4x1>", filter: "<2x3x2xf16, 6x2x1>", padding: [0, 0], stride: [1], dilation: [2], group: 1}

quant_convolution:
  extends: forward
  summary: A convolution of narrow operands, accumulating in i32 or f32.
  operands:
    input: Shaped[Float8 | i8 | si8]
    filter: Shaped
  rules:
    accumulator:
      check: output.element.is_integer == input.element.is_integer
      message: a convolution of {input.element} cannot give {output.element}
  results:
    output:
      type: Shaped[f32 | i32 | si32]
      shape: "[input.shape[0], filter.shape[0]] + lengths"
      infer:
        element: f32 if input.element.is_float else si32 if input.element == si8 else i32
  examples:
    - {<<: *plane, input: "<1x4x5x5xsi8, 100x25x5x1>", filter: "<6x2x3x3xsi8, 18x9x3x1>"}
    - {<<: *line, input: "<2x3x4xi8, 12x4x1>", filter: "<2x3x2xi8, 6x2x1>"}

backwards_data_convolution:
  extends: sliding
  summary: The transpose of a convolution. An input `[N, K, ...]` and filters `[K, C / group, ...]` give `[N, C, ...]`.
  operands:
    input: Shaped[Real]
    filter: Shaped
  let:
    lengths: "[s * (n - 1) + r - p for n, p, r, s in zip(input.shape[2:], padded, reach, stride)]"
  rules:
    channels:
      check: input.shape[1] == filter.shape[0]
      message: the input has {input.shape[1]} channels, but there are {filter.shape[0]} filters
    padding_leaves_output:
      check: min(lengths) >= 1
      message: padding {padding} leaves nothing of the result
  results:
    output:
      type: Shaped[Real]
      shape: "[input.shape[0], filter.shape[1] * group] + lengths"
      infer: {element: input.element}
  examples:
    - {<<: *plane, input: "<1x6x3x2xf32, 36x6x2x1>"}
    - {<<: *line, input: "<2x2x4xf16, 8x4x1>"}
