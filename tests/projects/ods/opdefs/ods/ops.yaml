absf:
  operands: {operand: "Like[AnyFloat]"}
  attributes: &fastmath
    fastmath: {type: FastMath, default: none, elide: true}
  results: {result: "Like[AnyFloat]"}
  traits: [Pure, SameOperandsAndResultType, ElementwiseMappable]
  format: $operand (`fastmath` `` $fastmath^)? attr-dict `:` type($result)

isnan:
  operands: {operand: "Like[AnyFloat]"}
  attributes: *fastmath
  results:
    result: {type: "Like[i1]", equals: "with_element(operand, i1)"}
  traits: [Pure, ElementwiseMappable]
  format: $operand attr-dict `:` type($operand)

create:
  operands:
    real: {type: AnyFloat, equals: complex.element}
    imaginary: AnyFloat
  results: {complex: "Complex[AnyFloat]"}
  traits: [Pure, AllTypesMatch: [real, imaginary]]
  format: $real `,` $imaginary attr-dict `:` type($complex)

cmp:
  operands: {lhs: index, rhs: index}
  attributes: {pred: Predicate}
  results: {result: i1}
  traits: [NoMemoryEffect]
  format: "`` $pred `(` $lhs `,` $rhs `)` attr-dict"

cond_br:
  operands: {condition: i1, trueOperands: "Variadic[Any]", falseOperands: "Variadic[Any]"}
  attributes: {branch_weights: "Optional[Dense[i32]]"}
  successors:
    trueDest: {operands: trueOperands}
    falseDest: {operands: falseOperands}
  traits: [Terminator]
  format: >-
    $condition (`weights` `(` $branch_weights^ `)`)? `,` $trueDest (`(` $trueOperands^ `:` type($trueOperands) `)`)? `,`
    $falseDest (`(` $falseOperands^ `:` type($falseOperands) `)`)? attr-dict

switch:
  operands: {flag: AnyInteger, passed: "Variadic[Any]"}
  attributes: {counts: "Dense[i32]"}
  successors:
    fallback:
    cases: {variadic: true, operands: passed, segments: counts}
  traits: [Terminator]
  examples:
    - {flag: i8, passed: [f32, i1], counts: [2, 0]}

constant:
  attributes: {value: typed}
  results: {result: {equals: value.type}}
  traits: [Pure, ConstantLike]
  format: attr-dict $value

choose:
  operands: {index: index, inits: "Variadic[Any]"}
  regions:
    fallback: {terminator: yield, optional: true}
    cases: {terminator: yield, variadic: true}
  results:
    outs: {type: "Variadic[Any]", equals: inits}
  format: >-
    $index `(` $inits `:` type($inits) `)` (`default` $fallback^)? (`cases` $cases^)? attr-dict-with-keyword
  rules:
    yields_fit:
      check: all(case.terminator.operands == inits for case in cases)
      message: each case must yield {inits}
  examples:
    - {cases: ["", ""], fallback: ""}

yield:
  operands: {values: "Variadic[Any]"}
  traits: [Terminator]
  parent: [choose, func]

library:
  attributes: {sym_name: symbol_name}
  regions: {body: }
  traits: [Symbol, SymbolTable, NoTerminator, IsolatedFromAbove]
  format: $sym_name attr-dict-with-keyword $body

func:
  attributes: {sym_name: symbol_name, function_type: type}
  regions: {body: {blocks: any}}
  traits: [Symbol, IsolatedFromAbove]
  format: $sym_name `:` $function_type attr-dict-with-keyword $body
  rules:
    signature:
      check: is_a(function_type, Function) and function_type.inputs == body.arguments
      message: a body that takes {body.arguments} does not have the type {function_type}
  examples:
    - sym_name: "@f"
      function_type: (i32) -> ()
      body: |
        ^bb0(%x: i32):
        "cf.br"()[^bb1] : () -> ()
        ^bb1:
        ods.yield

call:
  operands: {arguments: "Variadic[Any]"}
  attributes:
    callee: {type: symbol, refers_to: [func]}
  format: $callee `(` $arguments `)` attr-dict `:` `(` type($arguments) `)`
  rules:
    arguments_fit:
      check: is_a(callee.type, Function) and callee.type.inputs == arguments
      message: passes {arguments} to {callee}, which has the type {callee.type}
  examples:
    - {callee: "@f", arguments: [i32]}

launch:
  operands: {queue: Queue, after: "Optional[Token]", data: "Variadic[Matrix | Tensor[Queue]]"}
  attributes:
    nowait: unit
    access: Optional[Access]
    level: {type: Level, default: high}
    span: Optional[Span]
    scale: Optional[f32]
    name: Optional[string]
  results: {done: Token}
  format: >-
    $level ($name^)? $queue `:` type($queue)
    oilist(`after` $after | `nowait` $nowait | `data` `(` $data `:` type($data) `)` | `access` `` $access | `over` $span)
    prop-dict attr-dict

loop:
  operands: {bound: AnySignlessInteger}
  attributes: {start: "Optional[i64]", forever: unit, step: "Optional[i64]"}
  results: {lanes: Lane}
  format: >-
    type($bound) custom<Bounds>(ref(type($bound)), $start, $bound) (`forever` $forever^):(`by` $step)?
    attr-dict `->` type($lanes)
