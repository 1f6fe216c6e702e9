constant:
  summary: A number.
  attributes: {value: i64}
  results: {result: Num}
  traits: [Pure, ConstantLike]
  format: $value attr-dict

binary:
  abstract: true
  operands: {lhs: Num, rhs: Num}
  results: {result: Num}
  format: $lhs `,` $rhs attr-dict
  implements: {Costed: }

add:
  extends: binary
  summary: The sum.
  traits: [Pure, Commutative]
  fold: lhs + rhs
  rewrites:
    zero: {match: {rhs: 0}, to: lhs}

sub:
  extends: binary
  summary: The difference.
  traits: [Pure]
  fold: lhs - rhs
  rewrites:
    itself: {match: {rhs: lhs}, to: 0}
    undo: {match: {lhs: "add(x, rhs)"}, to: x}

mul:
  extends: binary
  summary: The product.
  traits: [Pure, Commutative]
  fold: lhs * rhs
  implements:
    Costed: {cycles: "3"}
  rewrites:
    double: {match: {rhs: 2}, to: "add(lhs, lhs)"}

divide:
  summary: The quotient by a fixed number, rounded down.
  operands: {input: Num}
  attributes: {divisor: i64}
  results: {result: Num}
  traits: [Pure]
  format: $input `by` $divisor attr-dict
  fold: input // divisor
  implements:
    Costed: {cycles: "1 if divisor in [1, 2, 4, 8] else 20"}
  rules:
    positive: {check: divisor > 0, message: "the divisor must be positive, not {divisor}"}

compare:
  summary: Whether a relation holds.
  operands: {lhs: Num, rhs: Num}
  attributes: {relation: Relation}
  results: {holds: i1}
  traits: [Pure]
  format: $lhs $relation $rhs attr-dict
