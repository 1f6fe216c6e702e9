gather:
  summary: "`output[n, w, c] = values[n, indices[n, w], c]`."
  operands: {values: Tensor, indices: "Tensor[i32 | i64]"}
  results:
    output: {shape: "indices.shape + values.shape[2:]", element: values.element}
  examples:
    - {values: tensor<2x5x32xf32>, indices: tensor<2x3xi32>}
  availability:
    rows:
      - {types: [Int, i32, Int], any_of: [pro_int]}
      - {types: [Int, i32, Int], any_of: [pro_fp], since: 1.1.draft}
      - {types: [Int, i64, Int], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [i1, i32, i1], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [Float, i32, Float], any_of: [pro_fp]}
      - {types: [Int, i64, Int], any_of: [int64]}
      - {types: [i1, i64, i1], any_of: [int64]}
      - {types: [i64, i64, i64], any_of: [int64]}
      - {types: [Float, i64, Float], any_of: [int64]}
      - {types: [SmallFloat, Index, SmallFloat], all_of: [SmallFloat, Index]}

scatter:
  summary: "`values_in`, with `values_out[n, indices[n, w], c] = input[n, w, c]`. No index may repeat within a batch."
  operands: {values_in: Tensor, indices: "Tensor[i32 | i64]", input: Tensor}
  results:
    values_out: {equals: values_in}
  examples:
    - {values_in: tensor<2x5x32xf32>, indices: tensor<2x3xi32>, input: tensor<2x3x32xf32>}
  availability:
    rows:
      - {types: [Int, i32, Int, Int], any_of: [pro_int]}
      - {types: [Int, i32, Int, Int], any_of: [pro_fp], since: 1.1.draft}
      - {types: [Int, i64, Int, Int], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [i1, i32, i1, i1], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [Float, i32, Float, Float], any_of: [pro_fp]}
      - {types: [Int, i64, Int, Int], any_of: [int64]}
      - {types: [i1, i64, i1, i1], any_of: [int64]}
      - {types: [i64, i64, i64, i64], any_of: [int64]}
      - {types: [Float, i64, Float, Float], any_of: [int64]}
      - {types: [SmallFloat, Index, SmallFloat, SmallFloat], all_of: [SmallFloat, Index]}

row_gather:
  summary: "`output[n, w * R + r, c] = values[n, indices[n, w] + r, c]`, for `R = row_count`. Scales move with their rows."
  operands: {values: Tensor, indices: "Tensor[i32 | i64]", row_count: "Tensor[i32]"}
  results:
    output: {element: values.element}
  examples:
    - {values: tensor<2x5x32xf32>, indices: tensor<2x3xi32>, row_count: tensor<1xi32>, output: tensor<2x6x32xf32>}
  availability:
    columns: [values, indices, output]
    rows:
      - {types: [AnyInt, Index, AnyInt], any_of: [pro_int], since: 1.1.draft}
      - {types: [AnyInt, Index, AnyInt], any_of: [pro_fp], since: 1.1.draft}
      - {types: [Float, Index, Float], any_of: [pro_fp], since: 1.1.draft}
      - {types: [AnyInt, Index, AnyInt], all_of: [AnyInt, Index], since: 1.1.draft}
      - {types: [Float, i64, Float], any_of: [int64]}
      - {types: [SmallFloat, Index, SmallFloat], all_of: [SmallFloat, Index], since: 1.1.draft}
      - {types: [BlockScaled, Index, BlockScaled], all_of: [Index, mx_common, BlockScaled]}

row_gather_block_scaled:
  summary: "`row_gather` of one tensor, or of data and its scales, which are `[N, K, C / 32]`."
  deprecated: Use `tosa.row_gather` on a `!tosa.block_scaled` tensor.
  operands: {values: "Variadic[Tensor]", indices: "Tensor[i32 | i64]", row_count: "Tensor[i32]"}
  attributes: {block_size: attribute}
  results:
    output: Variadic[Tensor]
  examples:
    - values: [tensor<2x5x32xf32>]
      indices: tensor<2x3xi32>
      row_count: tensor<1xi32>
      block_size: "#tosa.block_size<BLOCK_SIZE_1>"
      output: [tensor<2x6x32xf32>]
    - values: [tensor<2x5x32xf4E2M1FN>, tensor<2x5x1xf8E8M0FNU>]
      indices: tensor<2x3xi32>
      row_count: tensor<1xi32>
      block_size: "#tosa.block_size<BLOCK_SIZE_32>"
      output: [tensor<2x6x32xf4E2M1FN>, tensor<2x6x1xf8E8M0FNU>]
  availability:
    rows:
      - {types: [Int, i32, i32, Int], any_of: [pro_int], since: 1.1.draft}
      - {types: [Int, i32, i32, Int], any_of: [pro_fp], since: 1.1.draft}
      - {types: [Int, i64, i32, Int], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [i1, Index, i32, i1], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [i64, i64, i32, i64], any_of: [pro_fp, pro_int], since: 1.1.draft}
      - {types: [Float, i32, i32, Float], any_of: [pro_fp], since: 1.1.draft}
      - {types: [AnyInt, i64, i32, AnyInt], any_of: [int64]}
      - {types: [Float, i64, i32, Float], any_of: [int64]}
      - {types: [SmallFloat, Index, i32, SmallFloat], all_of: [SmallFloat, Index], since: 1.1.draft}
      - {types: [Mx, fp8e8m0, Index, i32, Mx, fp8e8m0], all_of: [mxfp, Index]}
