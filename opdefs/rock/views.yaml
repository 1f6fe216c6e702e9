transform:
  summary: A view of `input`, whose coordinates the transform map takes to those of `input`.
  operands:
    input: Buffer
  attributes:
    transform: TransformMap
  results:
    output:
      type: Buffer
      shape: transform.upperBounds
      element: input.element
      infer: {type: "with_shape(input, transform.upperBounds)"}
  traits: [Pure, ViewLike]
  format: $input `by` $transform attr-dict `:` type($input) `to` type($output)
  rules:
    lower_bounds:
      check: input.shape == transform.lowerBounds
      message: the map has the lower bounds {transform.lowerBounds}, but the input the shape {input.shape}
    same_container:
      check: is_a(input, Tensor) == is_a(output, Tensor)
      message: a view of {input} cannot be {output}
  examples:
    - input: tensor<6xf32>
      transform: '<affine_map<(d0, d1) -> (d0 * 3 + d1)> by [<Unmerge{2, 3} ["r", "c"] at [0, 1] -> ["flat"] at [0]>] bounds = [2, 3] -> [6]>'

expand_strides:
  summary: Copy `input` into the low corner of `output`, and leave the rest of it unwritten.
  operands:
    input: Buffer
    output: Buffer
  results:
    result: {type: "Optional[Tensor]", equals: output}
  traits:
    - AllRanksMatch: [input, output]
    - AllElementTypesMatch: [input, output]
    - WritesLast
  format: $input `into` $output attr-dict `:` type($input) `into` type($output) (`->` type($result)^)?
  rules:
    fits:
      check: all(n <= m for n, m in zip(input.shape, output.shape))
      message: the input {input.shape} does not fit into the output {output.shape}
  examples:
    - {input: "tensor<2x3xf32>", output: "tensor<2x8xf32>", result: "tensor<2x8xf32>"}
    - {input: "memref<2x3xf32>", output: "memref<2x8xf32>"}
