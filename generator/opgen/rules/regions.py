"""Reads the text of a region in an example, as far as rules can see it."""

from __future__ import annotations

from collections.abc import Mapping

from opgen.runtime import values
from opgen.runtime.definition import OpDef
from opgen.runtime.text.custom import read_custom
from opgen.runtime.text.generic import read_generic
from opgen.runtime.text.reader import RESULTS, WORD, Reader
from opgen.runtime.values import NO_OP, Type


def read_region(reader: Reader, definitions: Mapping[str, OpDef], terminator: str | None, ends: bool) -> values.Region:
    """`ends` says whether its blocks end with terminators."""
    arguments = label(reader) if reader.peek("^") else []
    ops, blocks = [], 1
    while reader.position < len(reader.text):
        if reader.peek("^"):
            label(reader)
            blocks += 1
        ops.append(inner_op(reader, definitions))
    if terminator and (not ops or ops[-1].name != terminator):
        ops.append(values.Op(terminator, definitions[terminator].traits, (), (), reader.text.count("\n")))
    if ends and not ops:
        reader.fail("a region of at least one op")
    last = ops.pop() if ends else ops[-1] if ops else NO_OP
    return values.Region(tuple(arguments), tuple(ops), last, str(reader.text), blocks)


def label(reader: Reader) -> list[Type]:
    def argument() -> Type:
        reader.operand()
        reader.expect(":")
        return reader.type()

    reader.successor()
    arguments = reader.separated(argument, ")") if reader.accept("(") else []
    reader.expect(":")
    return arguments


def inner_op(reader: Reader, definitions: Mapping[str, OpDef]) -> values.Op:
    """Its `location` is its line within the region."""
    if RESULTS.match(reader.text, reader.position):
        reader.token(RESULTS, "results")
    start, generic = reader.position, reader.peek('"')
    name = reader.string() if generic else reader.token(WORD, "an op")
    line = reader.text.count("\n", 0, start)
    if definition := definitions.get(name):
        op = read_generic(reader, definition) if generic else read_custom(reader, definition)
        flat = (tuple(t for group in groups for t in group) for groups in (op.operand_types, op.result_types))
        return values.Op(name, definition.traits, next(flat), next(flat), line)
    if not generic:
        reader.fail("an op of this dialect, or one in generic form", start)
    while reader.peek(("(", "[", "<", "{")):
        reader.brackets()
    reader.expect(":")
    operands, results = reader.function_type()
    return values.Op(name, frozenset(), tuple(operands), tuple(results), line)
