# Uses each feature of ODS that opgen has. Some ops are written to behave as ops of MLIR's own do.
version: 1
include: [standard]
targets: [upstream]
directives: {Bounds: "ods_hooks:Bounds"}

constraints:
  Matrix: {type: "Tensor[AnyFloat]", check: self.rank == 2}

enums:
  FastMath:
    bits: true
    cases: [reassoc, nnan, ninf, nsz, arcp, contract, afn]
    groups: {fast: [reassoc, nnan, ninf, nsz, arcp, contract, afn]}
    separator: ","
    attribute: arith.fastmath
  Predicate:
    cases: [eq, ne, slt]
    attribute: cmp_predicate
    brackets: false
  Access:
    bits: true
    cases: {read: 1, write: 4}
    attribute: access
  Level:
    cases: {low: 10, high: 0x20}
    storage: i64

types:
  queue:
    parameters:
      element: type
      depth: {type: i64, default: 1}
      label: Optional[string]
      level: {type: Level, default: '"low"'}
    format: "`<` $element (`,` struct($depth, $label, $level)^)? `>`"
    rules:
      deep_enough: {check: depth > 0, message: "cannot have depth {depth}"}
    examples: ["<f32>", '<i8, label = "in", depth = 4>']
  token: {examples: ["!ods.token"]}
  lane:
    parameters: {count: i64}
    format: "`of` $count"
    alias: lane
    examples: [of 4]

attributes:
  span:
    parameters: {low: i64, high: "Optional[i64]"}
    examples: ["<1>", "<1, 2>"]
