attention:
  summary: "`out = softmax(body(queries * keys)) * values`, with optional masks, and the log of each row's sum in `lse`."
  description: >-
    Queries are `[G,] Sq, D`, keys `[G',] D, Sk` and values `[G',] Sk, Dv`, where `G` is the batch times `numHeadsQ` and
    `G'` the batch times `numHeadsKV`. `tr` swaps an operand's last two dimensions. `out` is `[G * splitKV,] Sq, Dv` and
    `lse` is `[G * splitKV,] Sq`. `currentSeqLen` and `prefixOffset` hold one value for each of `G`, or one for all. The
    body takes the scores and the other inputs; on memrefs, one more argument receives its result.
  operands:
    queries: Buffer[Real | i8]
    keys: Buffer
    values: Buffer[Real]
    preSoftmaxElemWiseInputs: Variadic[Buffer]
    currentSeqLen: Optional[Buffer[i32]]
    prefixOffset: Optional[Buffer[i32]]
    out: Buffer[Real]
    lse: Optional[Buffer[Real]]
  attributes:
    numHeadsQ: i32
    numHeadsKV: i32
    splitKV: {type: i32, default: 1}
    slidingWindowSize: Optional[i32]
    softmaxType: Optional[type]
    causal: unit
    qTransposed: unit
    kTransposed: unit
    vTransposed: unit
    oTransposed: unit
  regions:
    preSoftmaxBody: {terminator: yield, optional: true}
  results:
    result: {type: "Optional[Tensor]", equals: out}
    lseOut: {type: "Optional[Tensor]", equals: out if lse is None else lse}
  traits:
    - AllRanksMatch: [queries, keys, values, out]
    - AllElementTypesMatch: [queries, keys]
    - WritesLast: [out, result]
  format: >-
    `{` `\n` ` ` `qk` `=` (`tr` $qTransposed^)? $queries `*` (`tr` $kTransposed^)? $keys
    `:` type($queries) `,` type($keys) `\n`
    (`currentSeqLen` `=` `(` $currentSeqLen^ `:` type($currentSeqLen) `)` `\n`)?
    (`prefixOffset` `=` `(` $prefixOffset^ `:` type($prefixOffset) `)` `\n`)?
    (`causal` $causal^ `\n`)?
    (`lse` `=` $lse^ `:` type($lse) `\n`)?
    (`qk` `=` `elementwise`
    (`otherIns` `(` $preSoftmaxElemWiseInputs^ `:` type($preSoftmaxElemWiseInputs) `)`)? $preSoftmaxBody^ `\n`)?
    (`tr` $oTransposed^)? $out `=` `softmax` `(` `qk` `)` `*` (`tr` $vTransposed^)? $values
    `:` type($values) `->` type($out) `\n`
    `}` attr-dict (`->` type($result)^)? (`,` type($lseOut)^)?
  let:
    q: queries.shape[:-3:-1] if qTransposed else queries.shape[-2:]
    k: keys.shape[:-3:-1] if kTransposed else keys.shape[-2:]
    v: values.shape[:-3:-1] if vTransposed else values.shape[-2:]
    o: out.shape[:-3:-1] if oTransposed else out.shape[-2:]
    groups: prod(queries.shape[:-2])
    extras: len(preSoftmaxElemWiseInputs)
  rules:
    matrices:
      check: queries.rank in (2, 3)
      message: operands have rank 2 or 3, not {queries.rank}
      counterexample:
        queries: tensor<1x1x4x8xf16>
        keys: tensor<1x1x8x6xf16>
        values: tensor<1x1x6x2xf16>
        out: tensor<1x1x4x2xf16>
    heads:
      check: 0 < numHeadsKV <= numHeadsQ and numHeadsQ % numHeadsKV == 0
      message: "{numHeadsKV} key heads do not divide {numHeadsQ} query heads"
    key_groups:
      check: keys.shape[:-2] == values.shape[:-2] and prod(keys.shape[:-2]) * numHeadsQ == groups * numHeadsKV
      message: >-
        queries {queries.shape} with {numHeadsQ} heads do not go with keys {keys.shape} and values {values.shape} with
        {numHeadsKV}
    lengths:
      check: q[1] == k[0] and k[1] == v[0] and o == [q[0], v[1]]
      message: "{q} times {k} times {v} does not give {o}"
    split:
      check: splitKV == 1 or (splitKV > 1 and lse is not None)
      message: splitKV is 1, or more with an lse, not {splitKV}
    out_groups:
      check: prod(out.shape[:-2]) == groups * splitKV
      message: the output must have {groups * splitKV} groups, not {prod(out.shape[:-2])}
    lse_shape:
      when: lse is not None
      check: lse.shape == out.shape[:-2] + q[:1]
      message: lse must have the shape {out.shape[:-2] + q[:1]}, not {lse.shape}
    lse_result:
      check: (lseOut is not None) == (lse is not None and is_a(lse, Tensor))
      message: has a second result exactly if lse is a tensor
    positions:
      check: all(p.shape in [[groups], [1]] for p in present([currentSeqLen, prefixOffset]))
      message: currentSeqLen and prefixOffset must hold {groups} values, or one
    prefix_offset_is_causal:
      check: prefixOffset is None or causal
      message: prefixOffset needs causal
    sliding_window:
      when: slidingWindowSize is not None
      check: currentSeqLen is not None and 0 < slidingWindowSize <= k[1]
      message: slidingWindowSize needs currentSeqLen, and must be from 1 to {k[1]}
    softmax_type:
      when: softmaxType is not None
      check: softmaxType in Real
      message: softmaxType must be f32, f16 or bf16, not {softmaxType}
    body_arguments:
      when: extras > 0
      check: preSoftmaxBody is not None and len(preSoftmaxBody.arguments) - extras in (1, 2)
      message: the body must take the scores and the {extras} other inputs
  examples:
    - queries: tensor<2x4x8xf16>
      keys: tensor<2x8x6xf16>
      values: tensor<2x6x2xf16>
      out: tensor<2x4x2xf16>
      result: tensor<2x4x2xf16>
      numHeadsQ: 1
      numHeadsKV: 1
    - queries: tensor<2x4x8xf16>
      keys: tensor<1x6x8xf16>
      values: tensor<1x6x2xf16>
      preSoftmaxElemWiseInputs: [tensor<2x4x6xf16>]
      currentSeqLen: tensor<2xi32>
      prefixOffset: tensor<2xi32>
      out: tensor<4x4x2xf16>
      lse: tensor<4x4xf32>
      result: tensor<4x4x2xf16>
      lseOut: tensor<4x4xf32>
      numHeadsQ: 2
      numHeadsKV: 1
      splitKV: 2
      slidingWindowSize: 3
      softmaxType: f32
      causal: unit
      kTransposed: unit
      preSoftmaxBody: |
        ^bb0(%qk: tensor<2x4x6xf16>, %scale: tensor<2x4x6xf16>):
        %scaled = "arith.mulf"(%qk, %scale) : (tensor<2x4x6xf16>, tensor<2x4x6xf16>) -> tensor<2x4x6xf16>
        rock.yield %scaled : tensor<2x4x6xf16>

yield:
  summary: Ends the body of an attention, with the scores that enter the softmax. On memrefs it has no operand.
  operands:
    value: Optional[Any]
  traits: [Pure, Terminator]
  parent: attention
  format: attr-dict ($value^ `:` type($value))?
  examples:
    - {value: "tensor<2x4x6xf16>"}
