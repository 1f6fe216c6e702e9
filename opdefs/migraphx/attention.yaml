attention:
  summary: "`softmax(body(queries * keys)) * values`, with optional masks, and the log of each row's sum."
  description: >-
    Queries are `[B, (Hq), Sq, D]`, keys `[B, (Hkv), D, Sk]` and values `[B, (Hkv), Sk, Dv]`. There is no implicit
    scale. Query `i` keeps key `j` if `j <= currentSeqLen` (kvcache), `j <= i` (causal), `j <= i + prefixOffset`
    (prefix_offset, in place of causal) and `j >= currentSeqLen - slidingWindowSize` (sliding_window). With splitkv,
    each of `splitKV` chunks of the keys has its own softmax. A row with no key left gives zeros.
  operands:
    queries: Shaped[Real | i8 | si8]
    keys: Shaped
    values: Shaped[Real]
    preSoftmaxElemWiseInputs: Variadic[Shaped]
    currentSeqLen: Optional[Shaped[i32 | si32]]
    prefixOffset: Optional[Shaped[i32 | si32]]
  attributes:
    softmaxType: Optional[type]
    features: {type: AttentionFeatures, default: none}
    splitKV: Optional[i32]
    slidingWindowSize: Optional[i32]
  regions:
    preSoftmaxBody: {terminator: yield}
  traits:
    - Pure
    - AllElementTypesMatch: [queries, keys]
  format: >-
    $queries `,` $keys `,` $values
    (`pre_softmax_inputs` `(` $preSoftmaxElemWiseInputs^ `:` type($preSoftmaxElemWiseInputs) `)`)?
    (`current_seq_len` `(` $currentSeqLen^ `:` type($currentSeqLen) `)`)?
    (`prefix_offset` `(` $prefixOffset^ `:` type($prefixOffset) `)`)?
    $preSoftmaxBody
    (`softmax_type` `=` $softmaxType^)? (`features` `=` $features^)?
    (`splitKV` `=` $splitKV^)? (`slidingWindowSize` `=` $slidingWindowSize^)?
    attr-dict `:` type($queries) `,` type($keys) `,` type($values) `->` type($result) (`,` type($lse)^)?
  let:
    extras: preSoftmaxElemWiseInputs
    batch: queries.shape[:-2]
    key_count: keys.shape[-1]
    rows: batch + present([splitKV]) + [queries.shape[-2]]
    scores: rows + [key_count if splitKV is None else key_count // splitKV]
    product: i32 if queries.element.is_integer else queries.element
    arguments: preSoftmaxBody.arguments
    yielded: preSoftmaxBody.terminator.operands
    softmax_input: "[t.element for t in yielded if is_a(t, Shaped)] + [product]"
  rules:
    ranks:
      check: queries.rank in (3, 4) and queries.rank == keys.rank == values.rank
      message: operands must all have rank 3 or all rank 4, not {[queries.rank, keys.rank, values.rank]}
    known_lengths:
      check: all(is_static(v.shape) and min(v.shape) > 0 for v in [queries, keys, values])
      message: lengths must be static and positive, not {[queries.shape, keys.shape, values.shape]}
    head_size:
      check: queries.shape[-1] == keys.shape[-2]
      message: queries have the head size {queries.shape[-1]}, but keys {keys.shape[-2]}
    one_value_per_key:
      check: values.shape[:-1] == keys.shape[:-2] + [key_count]
      message: keys {keys.shape} and values {values.shape} must agree in batch, heads and sequence length
    batch:
      check: queries.shape[0] == keys.shape[0]
      message: queries have the batch length {queries.shape[0]}, but keys {keys.shape[0]}; only heads may be grouped
    head_groups:
      check: queries.rank == 3 or queries.shape[1] % keys.shape[1] == 0
      message: "{keys.shape[1]} key heads do not divide {queries.shape[1]} query heads"
    softmax_type:
      when: softmaxType is not None
      check: softmaxType in Real
      message: softmax_type must be f32, f16 or bf16, not {softmaxType}

    kvcache_operand:
      check: ("kvcache" in features) == (currentSeqLen is not None)
      message: the feature kvcache and the operand current_seq_len go together
    prefix_offset_operand:
      check: ("prefix_offset" in features) == (prefixOffset is not None)
      message: the feature prefix_offset and the operand prefix_offset go together
    prefix_offset_is_causal:
      check: '"prefix_offset" not in features or "causal" in features'
      message: the feature prefix_offset needs the feature causal
    position_shapes:
      check: all(v.shape == batch for v in present([currentSeqLen, prefixOffset]))
      message: current_seq_len and prefix_offset must have the leading lengths of the queries, {batch}
    sliding_window_attribute:
      check: ("sliding_window" in features) == (slidingWindowSize is not None)
      message: the feature sliding_window and the attribute slidingWindowSize go together
    sliding_window_has_kvcache:
      check: '"sliding_window" not in features or "kvcache" in features'
      message: the feature sliding_window needs the feature kvcache
      counterexample: {features: sliding_window, slidingWindowSize: 2}
    sliding_window_size:
      when: slidingWindowSize is not None
      check: 0 < slidingWindowSize <= key_count
      message: slidingWindowSize must be from 1 to {key_count}, not {slidingWindowSize}
    splitkv_attribute:
      check: ("splitkv" in features) == (splitKV is not None)
      message: the feature splitkv and the attribute splitKV go together
    splitkv_divides_keys:
      when: splitKV is not None
      check: splitKV > 1 and key_count % splitKV == 0
      message: splitKV must be more than 1 and divide the {key_count} keys, but is {splitKV}
    splitkv_has_lse:
      check: splitKV is None or lse is not None
      message: the feature splitkv needs the lse result, to merge the chunks by

    body_ops:
      for: op in preSoftmaxBody.ops
      check: Elementwise in op.traits or ViewLike in op.traits
      message: cannot be in the body of an attention, since it is neither Elementwise nor ViewLike
      counterexample:
        preSoftmaxElemWiseInputs: &extra ["<2x4x6xf16, 24x6x1>"]
        preSoftmaxBody: |
          ^bb0(%qk: !migraphx.shaped<2x4x6xf16, 24x6x1>, %scale: !migraphx.shaped<2x4x6xf16, 24x6x1>):
            %p = migraphx.softmax %qk {axis = 2 : i64} : <2x4x6xf16, 24x6x1> -> <2x4x6xf16, 24x6x1>
            migraphx.yield %p : !migraphx.shaped<2x4x6xf16, 24x6x1>
    input_shapes:
      check: all(v.shape == scores for v in extras)
      message: pre_softmax_inputs must have the shape of the scores, {scores}, not {[v.shape for v in extras]}
    body_goes_with_inputs:
      check: len(extras) == 0 or len(preSoftmaxBody.ops) > 0
      message: has pre_softmax_inputs, but no ops in its body to use them
      counterexample: {preSoftmaxElemWiseInputs: *extra}
    body_arguments:
      check: len(arguments) == (1 + len(extras) if len(preSoftmaxBody.ops) > 0 else 0) and arguments[1:] == extras
      message: a body with ops takes the scores and then {extras}, and an empty one nothing; this takes {arguments}
    scores_argument:
      check: >-
        all(is_a(t, Shaped) and t.shape == scores and t.element in (product, si32 if queries.element == si8 else product)
            for t in arguments[:1])
      message: the body's first argument must have the shape {scores} and hold {product}, but is {arguments[0]}
    body_yields_scores:
      for: op in [preSoftmaxBody.terminator]
      check: >-
        len(yielded) == len(arguments[:1])
        and all(is_a(t, Shaped) and t.shape == scores and t.element.is_float for t in yielded)
      message: must yield floats of the shape {scores} from a body with ops, and else nothing; it yields {yielded}
      counterexample:
        preSoftmaxElemWiseInputs: *extra
        preSoftmaxBody: |
          ^bb0(%qk: !migraphx.shaped<2x4x6xf16, 24x6x1>, %scale: !migraphx.shaped<2x4x6xf16, 24x6x1>):
            %n = migraphx.convert %qk : <2x4x6xf16, 24x6x1> to <2x4x6xsi32, 24x6x1>
            migraphx.yield %n : !migraphx.shaped<2x4x6xsi32, 24x6x1>
    integer_scores_are_dequantized:
      check: softmax_input[0].is_float
      message: integer queries need a body that turns the i32 scores into floats
    softmax_type_is_stated:
      check: softmaxType is not None or softmax_input[0] == values.element
      message: needs a softmax_type, since the scores hold {softmax_input[0]} but the values {values.element}
  results:
    result:
      shape: rows + [values.shape[-1]]
      element: values.element
    lse:
      type: Optional[Shaped]
      shape: rows
      element: values.element if softmaxType is None else softmaxType
  examples:
    - &plain {queries: "<2x4x8xf16, 32x8x1>", keys: "<2x8x6xf16, 48x6x1>", values: "<2x6x3xf16, 18x3x1>"}
    - <<: *plain
      preSoftmaxElemWiseInputs: *extra
      preSoftmaxBody: |
        ^bb0(%qk: !migraphx.shaped<2x4x6xf16, 24x6x1>, %scale: !migraphx.shaped<2x4x6xf16, 24x6x1>):
          %scaled = migraphx.mul %qk, %scale : <2x4x6xf16, 24x6x1>, <2x4x6xf16, 24x6x1> -> <2x4x6xf16, 24x6x1>
          migraphx.yield %scaled : !migraphx.shaped<2x4x6xf16, 24x6x1>
    - queries: <1x4x2x8xf32, 64x16x8x1>
      keys: <1x2x8x6xf32, 96x48x1x8>
      values: <1x2x6x8xf32, 96x48x8x1>
      currentSeqLen: <1x4xsi32, 1x0>
      prefixOffset: <1x4xsi32, 1x0>
      softmaxType: f32
      features: '"kvcache|causal|prefix_offset|sliding_window|splitkv"'
      slidingWindowSize: 3
      splitKV: 2
      lse: <1x4x2x2xf32, 16x4x2x1>

yield:
  summary: Ends the body of an attention, with the scores that go into its softmax.
  operands:
    value: Optional[Shaped]
  parent: attention
  traits: [Pure, Terminator]
  examples:
    - {value: "<2x3xf32, 3x1>"}
