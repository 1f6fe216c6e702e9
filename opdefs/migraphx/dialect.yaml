version: 1
summary: The graph ops that MIGraphX hands to rocMLIR, on tensors with explicit strides.
targets: [reference, linalg, tosa]

constraints:
  Index: i32 | si32 | i64 | si64
  Real: f32 | f16 | bf16

enums:
  AttentionFeatures:
    bits: true
    cases: [kvcache, causal, prefix_offset, sliding_window, splitkv]

types:
  shaped:
    summary: Lengths, an element type, and a stride in elements for each length.
    description: Strides are a contract about memory on the arguments and results of a function.
    parameters:
      shape: shape
      element: type
      strides: {type: dims, default: row_major(shape)}
    let:
      rank: len(shape)
    format: "`<` $shape $element (`,` $strides^)? `>`"
    rules:
      one_stride_per_length:
        check: len(strides) == rank
        message: has {rank} lengths but {len(strides)} strides
      scalar_element:
        check: element.is_float or element.is_integer
        message: holds integers or floats, not {element}
    examples: ["<2x3xf32, 3x1>", "<4x3xsi8, 0x1>", "<?x4xbf16, 4x1>", "<f32>"]
