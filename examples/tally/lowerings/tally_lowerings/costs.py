"""The methods of the interface Costed that an expression cannot say."""

from opgen_dialects.tally import Costed, RepeatOp

from opgen.runtime.rewriting import number_of

USUAL_COUNT = 10


def loop_cycles(op: RepeatOp) -> int:
    count = number_of(op.trips)
    body = sum(inner.cycles() for inner in op.body.blocks[0] if isinstance(inner, Costed))
    return body * (USUAL_COUNT if count is None else max(int(count), 0))
