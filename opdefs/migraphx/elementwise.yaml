unary:
  abstract: true
  operands:
    inA: Shaped
  results:
    output: Shaped
  traits: [Pure, AllShapesMatch, AllElementTypesMatch, Elementwise]
  examples:
    - {inA: "<2x3xf32, 3x1>"}

unary_float:
  abstract: true
  extends: unary
  operands:
    inA: Shaped[Float]

binary:
  abstract: true
  operands:
    inA: Shaped
    inB: Shaped
  results:
    output: Shaped
  traits: [Pure, AllElementTypesMatch, Elementwise]
  examples:
    - {inA: "<2x3xf32, 3x1>", inB: "<2x3xf32, 3x1>"}
    - {inA: "<2x3xsi32, 3x1>", inB: "<1x3xsi32, 3x1>"}

add: {extends: binary, traits: [Commutative], compute: x + y, summary: The sum.}
sub: {extends: binary, compute: x - y, summary: The difference.}
mul:
  extends: binary
  summary: The product.
  traits: [Commutative]
  compute: x * y
  rewrites: &by_one
    by_one: {match: {inB: 1}, to: inA}
div: {extends: binary, compute: x / y, summary: The quotient. Integers truncate toward zero., rewrites: *by_one}
pow: {extends: binary, compute: x ** y, summary: "`inA` to the power `inB`."}
max: {extends: binary, traits: [Commutative], compute: "max(x, y)", summary: The larger operand. NaN propagates.}
greater: {extends: binary, compute: 1 if x > y else 0, summary: 1 where `inA` is greater and else 0.}
equal: {extends: binary, traits: [Commutative], compute: 1 if x == y else 0, summary: 1 where equal and else 0.}

abs:
  extends: unary
  summary: The magnitude.
  compute: abs(x)
  rewrites:
    twice: {match: {inA: abs(x)}, to: abs(x)}
neg:
  extends: unary
  summary: The negation.
  compute: -x
  rewrites:
    twice: {match: {inA: neg(x)}, to: x}
relu:
  extends: unary
  summary: Negative values become 0. NaN propagates.
  compute: max(x, 0)
  rewrites:
    twice: {match: {inA: relu(x)}, to: relu(x)}
ceil: {extends: unary, compute: ceil(x), summary: Round up.}
floor: {extends: unary, compute: floor(x), summary: Round down.}

erf: {extends: unary_float, compute: erf(x), summary: The error function.}
exp: {extends: unary_float, compute: exp(x), summary: The exponential.}
log: {extends: unary_float, compute: log(x), summary: The natural logarithm.}
recip:
  extends: unary_float
  summary: The reciprocal.
  compute: 1 / x
  rewrites:
    twice: {match: {inA: recip(x)}, when: x.element.width >= 16, to: x}
rsqrt: {extends: unary_float, compute: rsqrt(x), summary: The reciprocal of the square root.}
sigmoid: {extends: unary_float, compute: 1 / (1 + exp(-x)), summary: The logistic function.}
sqrt:
  extends: unary_float
  summary: The square root.
  compute: sqrt(x)
  rewrites:
    via_rsqrt: {group: decompose, when: inA.element.width >= 16, to: recip(rsqrt(inA))}
tanh: {extends: unary_float, compute: tanh(x), summary: The hyperbolic tangent.}

clip:
  summary: Limit `x` to a range. NaN propagates.
  operands:
    x: Shaped
    minVals: Shaped
    maxVals: Shaped
  results:
    output: Shaped
  traits: [Pure, AllShapesMatch, AllElementTypesMatch, Elementwise]
  compute: min(max(x, minVals), maxVals)
  examples:
    - {x: "<2x3xf32, 3x1>", minVals: "<2x3xf32, 0x0>", maxVals: "<2x3xf32, 0x0>"}

where:
  summary: "`inA` where `cond` is not 0, and else `inB`."
  operands:
    cond: Shaped[Byte]
    inA: Shaped
    inB: Shaped
  results:
    output: Shaped
  traits:
    - Pure
    - AllShapesMatch: [inA, inB, output, cond]
    - AllElementTypesMatch: [inA, inB, output]
    - Elementwise
  compute: inA if cond != 0 else inB
  examples:
    - {cond: "<2x3xsi8, 3x1>", inA: "<2x3xf32, 3x1>", inB: "<2x3xf32, 3x1>"}

convert:
  summary: Change the element type.
  description: >-
    Floats round to nearest even, except that f8E8M0FNU truncates. A float becomes an integer by truncation, with
    saturation and 0 for NaN. Integers widen by their own signedness and narrow by dropping bits.
  operands:
    inA: Shaped
  results:
    output: Shaped
  traits: [Pure, AllShapesMatch, Elementwise]
  format: $inA attr-dict `:` type($inA) `to` type($output)
  compute: cast(x)
  rewrites:
    same_type: {to: inA, example: {output: "<2x3xf32, 3x1>"}}
  examples:
    - {inA: "<2x3xf32, 3x1>", output: "<2x3xf16, 3x1>"}
