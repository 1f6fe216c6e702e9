bridge:
  abstract: true
  traits: [Pure, AllShapesMatch]
  format: $in attr-dict `:` type($in) `to` type($out)
  rules:
    same_element:
      check: >-
        in_.element == out.element
        or (in_.element.is_integer and out.element.is_integer and in_.element.width == out.element.width)
      message: cannot turn {in_.element} elements into {out.element}; only signedness may differ

mlir.as.logical.shape:
  extends: bridge
  summary: The tensor that a strided value stands for.
  operands:
    in: Shaped
  results:
    out:
      type: Tensor
      infer: {element: in_.element}
  examples:
    - {in: "<2x3xf32, 1x2>"}

mlir.as.underlying.shape:
  extends: bridge
  summary: A tensor, laid out with the result's strides.
  operands:
    in: Tensor
  results:
    out:
      type: Shaped
      infer: {element: in_.element}
  examples:
    - {in: "tensor<2x3xf32>", out: "<2x3xf32, 4x1>"}
