product:
  abstract: true
  traits:
    - Pure
    - AllElementTypesMatch: [in_a, in_b]
  rules:
    matrices:
      check: in_a.rank >= 2 and in_b.rank >= 2
      message: operands need rank 2 or more, but have the shapes {in_a.shape} and {in_b.shape}
    inner_lengths:
      check: in_a.shape[-1] == in_b.shape[-2]
      message: cannot contract {in_a.shape[-1]} columns with {in_b.shape[-2]} rows
    batch_lengths:
      check: in_a.shape[:-2] == in_b.shape[:-2] or all(n == 1 for n in in_b.shape[:-2])
      message: the batch lengths {in_b.shape[:-2]} must be {in_a.shape[:-2]}, or all 1

dot:
  extends: product
  summary: The matrix product of the last two dimensions, accumulated in f32.
  operands:
    in_a: Shaped[Real | f4E2M1FN]
    in_b: Shaped
  results:
    output:
      type: Shaped[Real]
      shape: in_a.shape[:-1] + in_b.shape[-1:]
      infer:
        element: in_a.element if in_a.element in Real else f32
  examples:
    - {in_a: "<2x3xf32, 3x1>", in_b: "<3x4xf32, 4x1>"}
    - {in_a: "<5x2x3xf16, 6x3x1>", in_b: "<5x3x4xf16, 12x1x3>"}

quant_dot:
  extends: product
  summary: The matrix product of narrow operands, each perhaps times a scale for every element.
  description: f32 scales are first converted to f8E8M0FNU.
  operands:
    in_a: Shaped[Float8 | f4E2M1FN | i8 | si8]
    in_b: Shaped
    scaleA: Optional[Shaped[f8E8M0FNU | f32]]
    scaleB: Optional[Shaped[f8E8M0FNU | f32]]
  format: >-
    $in_a (`scaled` `by` $scaleA^)? `,` $in_b (`scaled` `by` $scaleB^)? attr-dict
    `:` type($in_a) (`scaled` `by` type($scaleA)^)? `,` type($in_b) (`scaled` `by` type($scaleB)^)?
    `->` type($output)
  rules:
    both_scales:
      check: (scaleA is None) == (scaleB is None)
      message: needs both scales or neither
    scales_go_with_fp4:
      check: (scaleA is not None) == (in_a.element == f4E2M1FN)
      message: f4E2M1FN operands need scales and no others take them, but these hold {in_a.element}
    scale_shapes:
      when: scaleA is not None and scaleB is not None
      check: scaleA.shape == in_a.shape and scaleB.shape == in_b.shape
      message: the scales {scaleA.shape} and {scaleB.shape} must match their operands {in_a.shape} and {in_b.shape}
    accumulator:
      check: output.element.is_integer == in_a.element.is_integer
      message: a product of {in_a.element} cannot give {output.element}
  results:
    output:
      type: Shaped[f32 | i32 | si32]
      shape: in_a.shape[:-1] + in_b.shape[-1:]
      infer:
        element: f32 if in_a.element.is_float else si32 if in_a.element == si8 else i32
  examples:
    - {in_a: "<2x3xsi8, 3x1>", in_b: "<3x4xsi8, 4x1>"}
    - in_a: <2x32xf4E2M1FN, 32x1>
      in_b: <32x4xf4E2M1FN, 1x32>
      scaleA: <2x32xf8E8M0FNU, 1x0>
      scaleB: <32x4xf8E8M0FNU, 0x1>
