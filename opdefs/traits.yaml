# The standard constraints and traits. Other projects get them with `include: [standard]`.
version: 1

constraints:
  Float8: f8E4M3FN | f8E4M3FNUZ | f8E5M2 | f8E5M2FNUZ
  Float: f32 | f16 | bf16 | f64 | Float8 | f8E8M0FNU | f6E2M3FN | f6E3M2FN | f4E2M1FN
  Byte: i8 | si8 | ui8
  Nibble: i4 | si4 | ui4
  Integer: i32 | si32 | ui32 | i64 | si64 | ui64 | i16 | si16 | ui16 | Byte | Nibble | i1
  AnyInteger: {check: self.is_integer}
  AnySignlessInteger: {check: self.is_signless}
  AnyFloat: {check: self.is_float}
  AnyTensor: Tensor | UnrankedTensor
  AnyMemRef: MemRef | UnrankedMemRef
  AnyVector: Vector | ScalableVector

# A trait's rules see `values`, `operands`, `results` and `names`: those that the op lists after the trait's name,
# or else all of them.
traits:
  Pure:
    summary: Has no effect but its results, so MLIR may merge it with an equal op or delete it.
    native: pure
  NoMemoryEffect:
    summary: Like Pure, but it may trap, so MLIR does not move it out of a condition.
    native: no_effects
  ConstantLike:
    summary: Its result is its one attribute. Folds and rewrites read and make constants through such ops.
    native: constant
  IsolatedFromAbove:
    summary: Its regions use no value from outside.
    native: isolated
  SymbolTable:
    summary: The symbols in its regions are looked up there, and have distinct names.
    native: symbol_table
  Symbol:
    summary: Defines the symbol that its attribute `sym_name` names.
    rules:
      named:
        check: sym_name != ""
        message: needs a name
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
  AllTypesMatch: &same_type
    equal_types: true
    rules:
      same_type:
        check: all_equal(values)
        message: failed to verify that all of {{{names}}} have same type, got {values}
    infer:
      type: operands[0]
  SameOperandsAndResultType: *same_type
  SameTypeOperands:
    rules:
      same_operand_type:
        check: all_equal(operands)
        message: requires all operands to have the same type, got {operands}
  SameOperandsAndResultShape:
    summary: All are scalars, or all have one shape as far as their lengths are known.
    rules:
      compatible_shapes:
        check: compatible_shapes(values)
        message: requires the same shape for all operands and results, got {values}
  SameOperandsAndResultElementType:
    rules:
      same_element_type:
        check: all_equal([element_of(v) for v in values])
        message: requires the same element type for all operands and results, got {values}
  ElementwiseMappable:
    summary: A scalar op that also applies to each element of vectors or tensors of one shape.
    rules:
      mapped_shapes:
        when: any(element_of(v) != v for v in values)
        check: >-
          all(element_of(r) != r for r in results) and any(element_of(v) != v for v in operands)
          and compatible_shapes([v for v in values if element_of(v) != v])
          and all_equal([is_a(v, Vector) or is_a(v, ScalableVector) for v in values if element_of(v) != v])
        message: all results and all operands that are not scalars must have one shape and base type, got {values}
