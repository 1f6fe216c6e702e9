quantizelinear:
  summary: "`input / scale`, plus `bias`, saturated to the result's type."
  description: For an integer result the quotient is first rounded half to even.
  operands:
    input: Shaped[Float]
    scale: Shaped
    bias: Optional[Shaped]
  results:
    output: Shaped
  traits:
    - Pure
    - Elementwise
  rules:
    scale_element:
      check: scale.element == input.element
      message: the scale holds {scale.element}, but the input {input.element}
    bias_element:
      when: bias is not None
      check: bias.element == output.element
      message: the bias holds {bias.element}, but the result {output.element}
  examples:
    - {input: "<2x3xf32, 3x1>", scale: "<1x3xf32, 3x1>", output: "<2x3xsi8, 3x1>"}
    - {input: "<2x3xf16, 3x1>", scale: "<2x3xf16, 0x0>", bias: "<2x3xui8, 0x0>", output: "<2x3xui8, 3x1>"}

dequantizelinear:
  summary: "`(input - bias) * scale`, with both converted to the result's type first."
  operands:
    input: Shaped
    scale: Shaped[Float]
    bias: Optional[Shaped]
  results:
    output: Shaped
  traits:
    - Pure
    - AllElementTypesMatch: [scale, output]
    - Elementwise
  examples:
    - {input: "<2x3xsi8, 3x1>", scale: "<1x3xf32, 3x1>"}
    - {input: "<2x3xui8, 3x1>", scale: "<2x3xf16, 0x0>", bias: "<2x3xui8, 0x0>"}

unpack:
  summary: Split each byte into its low and then its high nibble, along an axis.
  description: >-
    `ui8` zero-extends and the others sign-extend. An input of 4-bit elements is already split, so it is only widened.
  operands:
    in: Shaped[Byte | Nibble]
  attributes:
    axis: i64
  traits: [Pure]
  rules:
    axis_in_range:
      check: 0 <= axis < in_.rank
      message: axis {axis} is out of range for rank {in_.rank}
  results:
    out:
      type: Shaped[Byte | Nibble]
      shape: "[2 * n if i == axis and in_.element in Byte else n for i, n in enumerate(in_.shape)]"
      infer: {element: in_.element}
  examples:
    - {in: "<2x3xui8, 3x1>", axis: 1}
    - {in: "<2x3xsi8, 3x1>", axis: 0}
