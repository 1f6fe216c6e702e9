if:
  summary: The number that one of two regions gives.
  operands: {condition: i1}
  regions:
    then: {terminator: give}
    otherwise: {terminator: give}
  results: {result: Num}
  format: $condition $then `else` $otherwise attr-dict
  rules:
    one_number:
      check: all(len(r.terminator.operands) == 1 and len(r.arguments) == 0 for r in [then, otherwise])
      message: each region takes nothing and gives one number
      counterexample: {then: tally.give}
  examples:
    - then: &one |
        %one = tally.constant 1
        tally.give %one
      otherwise: *one

repeat:
  summary: Run the body `trips` times. It takes the state, and gives the next.
  operands: {trips: Num, state: "Variadic[Num]"}
  regions:
    body: {terminator: give}
  results:
    final: {type: "Variadic[Num]", equals: state}
  format: $trips `times` (`from` $state^)? $body attr-dict
  implements:
    Costed: {cycles: "tally_lowerings.costs:loop_cycles"}
  rules:
    state_is_carried:
      check: body.arguments == state == body.terminator.operands
      message: the body must take and give {len(state)} numbers
  examples:
    - state: ["!tally.num"]
      body: |
        ^bb0(%x: !tally.num):
        tally.give %x

give:
  summary: Ends a region, with its values.
  operands: {values: "Variadic[Num]"}
  traits: [Terminator]
  parent: [if, repeat]
  format: $values attr-dict

goto:
  summary: Go on at another block.
  operands: {values: "Variadic[Num]"}
  successors:
    next: {operands: values}
  traits: [Terminator]
  format: $next (`(` $values^ `)`)? attr-dict

branch:
  summary: Go on at one of two blocks, neither of which takes arguments.
  operands: {condition: i1}
  successors: {yes: , no: }
  traits: [Terminator]
  format: $condition `?` $yes `:` $no attr-dict
