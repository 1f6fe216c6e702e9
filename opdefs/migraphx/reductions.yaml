reduction:
  abstract: true
  operands:
    input: Shaped
  attributes:
    axes: ints
  traits: [Pure, AllElementTypesMatch]
  let:
    reduced: "[a % input.rank for a in axes]"
  rules:
    some_axis:
      check: len(axes) > 0
      message: needs an axis to reduce
    axes_in_range:
      check: all(-input.rank <= a < input.rank for a in axes)
      message: axes {axes} are out of range for rank {input.rank}
    axes_distinct:
      check: distinct(reduced)
      message: axes {axes} repeat an axis
  results:
    output:
      shape: "[1 if i in reduced else n for i, n in enumerate(input.shape)]"
  examples:
    - {input: "<2x3x4xf32, 12x4x1>", axes: [1]}
    - {input: "<2x3x4xf32, 12x4x1>", axes: [0, -1]}

reduce_sum:
  extends: reduction
  summary: The sum over `axes`, which stay with length 1.

reduce_max:
  extends: reduction
  summary: The maximum over `axes`, which stay with length 1. NaN propagates.

reduce_mean:
  extends: reduction
  summary: The mean over `axes`, which stay with length 1.
  operands:
    input: Shaped[Float]

softmax:
  summary: Exponentials, scaled to sum to 1 along an axis. A row that is all -inf gives NaN.
  operands:
    input: Shaped[Float]
  attributes:
    axis: i64
  results:
    output: Shaped
  traits: [Pure, AllShapesMatch, AllElementTypesMatch]
  rules:
    axis_in_range:
      check: -input.rank <= axis < input.rank
      message: axis {axis} is out of range for rank {input.rank}
  examples:
    - {input: "<2x3xf32, 3x1>", axis: 1}
