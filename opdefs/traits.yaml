# The constraints and traits that every dialect of the project may use.
version: 1

constraints:
  Float8: f8E4M3FN | f8E4M3FNUZ | f8E5M2 | f8E5M2FNUZ
  Float: f32 | f16 | bf16 | f64 | Float8 | f8E8M0FNU | f6E2M3FN | f6E3M2FN | f4E2M1FN
  Byte: i8 | si8 | ui8
  Nibble: i4 | si4 | ui4
  Integer: i32 | si32 | ui32 | i64 | si64 | ui64 | i16 | si16 | ui16 | Byte | Nibble | i1

# A trait's rules see `values`, `operands`, `results` and `names`: those that the op lists after the trait's name,
# or else all of them.
traits:
  Pure:
    summary: Has no effect but its results, so MLIR may merge it with an equal op or delete it.
    native: pure
  Terminator:
    summary: Ends a block.
    native: terminator
  NoTerminator:
    summary: Its regions need no terminator.
    native: no_terminator
  Commutative:
    summary: Its operands may be given in any order.
  ViewLike:
    summary: Rearranges or repeats the elements of its first operand, and computes nothing.
  Elementwise:
    summary: Each element of the result depends on the operands at the same position. Lengths of 1 stretch.
    rules:
      elementwise_shapes:
        check: all(combines([v.shape for v in operands], r.shape) for r in results)
        message: >-
          operand shapes {[v.shape for v in operands]} do not combine into the result shape {results[0].shape}
    infer:
      shape: broadcast([v.shape for v in operands])
  AllShapesMatch:
    rules:
      same_shape:
        check: all_equal([v.shape for v in values])
        message: failed to verify that all of {{{names}}} have same shape, got {[v.shape for v in values]}
    infer:
      shape: operands[0].shape
  AllElementTypesMatch:
    rules:
      same_element:
        check: all_equal([v.element for v in values])
        message: failed to verify that all of {{{names}}} have same element type, got {[v.element for v in values]}
    infer:
      element: operands[0].element
  AllRanksMatch:
    rules:
      same_rank:
        check: all_equal([len(v.shape) for v in values])
        message: failed to verify that all of {{{names}}} have same rank, got {[len(v.shape) for v in values]}
  AllTypesMatch:
    rules:
      same_type:
        check: all_equal(values)
        message: failed to verify that all of {{{names}}} have same type, got {values}
    infer:
      type: operands[0]
