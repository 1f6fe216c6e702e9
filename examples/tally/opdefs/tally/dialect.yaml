version: 1
include: [standard]
summary: A little language of whole numbers, with conditions, loops and branches.
targets: [scf]

types:
  num:
    summary: A signed integer of 64 bits, which wraps.
    examples: ["!tally.num"]

enums:
  Relation:
    cases: [equal, unequal, below, above]

interfaces:
  Costed:
    summary: An op that can say how long it takes.
    methods:
      cycles: {returns: i64, default: "1", summary: A rough count.}
