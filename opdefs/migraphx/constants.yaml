literal:
  summary: A constant. A splat of one element fills a result of any shape.
  attributes:
    value: elements
  results:
    output:
      type: Shaped
      infer: {shape: value.type.shape, element: value.type.element}
  traits: [Pure, ConstantLike]
  format: "`(` $value `)` attr-dict `:` type($output)"
  rules:
    value_element:
      # MIGraphX writes the data of signed and unsigned literals as signless.
      check: >-
        value.type.element == output.element
        or (value.type.element.is_integer and output.element.is_integer
            and value.type.element.width == output.element.width)
      message: the value holds {value.type.element}, but the result {output.element}
    value_shape:
      check: value.type.shape == output.shape or prod(value.type.shape) == 1
      message: the value has the shape {value.type.shape}, but the result {output.shape}
    row_major:
      when: not value.is_splat
      check: all(n == 1 or s == t for n, s, t in zip(output.shape, output.strides, row_major(output.shape)))
      message: a value that is not a splat needs the strides {row_major(output.shape)}, not {output.strides}
  examples:
    - {value: "dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>"}
    - {value: "dense<7> : tensor<1xsi32>", output: "<1xsi32, 0>"}
