"""MLIR's generic form of an op, and the pieces that generated printers are made of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opgen.runtime.definition import SLOTS, Body, OpDef, OpText, Ports, grouped, segments_text
from opgen.runtime.kinds import INTS
from opgen.runtime.text.reader import Reader
from opgen.runtime.values import Ints

NO_BLOCKS = "{\n}"


class Misshapen(ValueError):
    """An op whose operands, results or regions are not those of its definition."""


def read_generic(reader: Reader, definition: OpDef) -> OpText:
    """Parse what follows the quoted name."""
    attributes: dict[str, str] = {}
    reader.expect("(")
    operands = reader.separated(reader.operand, ")")
    blocks = reader.separated(reader.successor, "]") if reader.accept("[") else []
    reader.properties(attributes)
    regions = read_regions(reader, definition) if reader.accept("(") else []
    reader.attributes(attributes)
    reader.expect(":")
    start = reader.position
    operand_types, result_types = reader.function_type()
    if len(operand_types) != len(operands):
        reader.fail(f"{len(operands)} operand types", start)
    try:
        bodies = [list(filter(None, group)) for group in grouped(definition.regions, regions, "regions")]
        successors = grouped(definition.successors, blocks, "successors")
    except ValueError as reason:
        raise Misshapen(str(reason)) from None
    inputs, outputs = definition.operands, definition.results
    input_sizes = take_sizes(inputs, len(operands), attributes, reader.internal)
    output_sizes = take_sizes(outputs, len(result_types), attributes, reader.internal)
    return OpText(
        inputs.split(operands, input_sizes),
        inputs.split(operand_types, input_sizes),
        outputs.split(result_types, output_sizes),
        attributes,
        bodies,
        successors,
    )


def read_regions(reader: Reader, definition: OpDef) -> list[str]:
    """One that is absent is an empty string."""
    bodies = iter(definition.regions)

    def region() -> str:
        body = next(bodies, (Body(""), *definition.regions)[-1])
        if body.arity == "single":
            return reader.region(body.terminator)
        if body.arity == "variadic" and not reader.internal:
            return reader.listed_region(body.terminator)
        # An optional region prints its terminator, or it might read back as absent.
        is_implicit = body.arity == "variadic" or not reader.internal
        return "".join(reader.optional_region(body.terminator if is_implicit else None))

    return reader.separated(region, ")")


def take_sizes(ports: Ports, count: int, attributes: dict[str, str], internal: bool) -> Ints:
    stated = None
    if ports.slotted and ports.attribute in attributes:
        try:
            stated = INTS.unspell(attributes.pop(ports.attribute))
        except ValueError:
            raise Misshapen(f"attribute '{ports.attribute}' must be an array of integers") from None
        stated = ports.from_slots(stated) if internal else stated
    try:
        return ports.sizes(count, stated)
    except ValueError as reason:
        raise Misshapen(str(reason)) from None


def segments(definition: OpDef, op: OpText, internal: bool) -> dict[str, str]:
    found = {}
    for ports, groups in ((definition.operands, op.operand_types), (definition.results, op.result_types)):
        if ports.slotted if internal else ports.flexible > 1:
            sizes = tuple(map(len, groups))
            try:
                ports.sizes(sum(sizes), sizes)
            except ValueError as reason:
                raise Misshapen(str(reason)) from None
            found[ports.attribute] = segments_text(ports.to_slots(sizes) if internal else sizes)
    return found


def regions_text(definition: OpDef, op: OpText, internal: bool) -> str:
    texts: list[str] = []
    for body, group in zip(definition.regions, op.regions, strict=True):
        if len(group) > SLOTS:
            raise Misshapen(f"takes at most {SLOTS} regions in '{body.name}', but has {len(group)}")
        slots = SLOTS * internal if body.arity == "variadic" else 1
        texts += [*group, *["{}" if internal else NO_BLOCKS] * (slots - len(group))]
    return f" ({', '.join(texts)})" if texts else ""


def successors_text(op: OpText) -> str:
    return f"[{text}]" if (text := listed(*op.successors)) else ""


def write_generic(definition: OpDef, op: OpText) -> str:
    """As the C++ tools print it: declared attributes are properties."""
    declared = {attribute.name for attribute in definition.attributes}
    inherent = dict(sorted((op.attributes | segments(definition, op, internal=False)).items()))
    return (
        f'"{definition.name}"({listed(*op.operands)}){successors_text(op)}'
        f"{properties(inherent, declared | inherent.keys() - op.attributes.keys())}"
        f"{regions_text(definition, op, internal=False)}"
        f"{dictionary(op.attributes, declared)} : {function_type(op.operand_types, op.result_types)}"
    )


def listed(*groups: Iterable[str]) -> str:
    return ", ".join([item for group in groups for item in group])


def spaced(items: Iterable[str]) -> str:
    """A list with a space in front, or nothing."""
    return f" {text}" if (text := listed(items)) else ""


def function_type(inputs: Iterable[Sequence[str]], outputs: Iterable[Sequence[str]]) -> str:
    results = [type_ for group in outputs for type_ in group]
    single = len(results) == 1 and not results[0].startswith("(")
    return f"({listed(*inputs)}) -> {results[0] if single else f'({listed(results)})'}"


def dictionary(attributes: dict[str, str], omit: Iterable[str] = (), keyword: str = "") -> str:
    """With a space in front, or empty."""
    if not attributes:
        return ""
    entries = [name if text == "unit" else f"{name} = {text}" for name, text in attributes.items() if name not in omit]
    return f" {keyword}{{{', '.join(entries)}}}" if entries else ""


def properties(attributes: dict[str, str], names: Iterable[str]) -> str:
    """Some of the attributes, in angle brackets. With a space in front, or empty."""
    text = dictionary(attributes, attributes.keys() - names)
    return f" <{text[1:]}>" if text else ""


def struct_text(*fields: tuple[str, str | None]) -> str:
    return ", ".join([f"{name} = {text}" for name, text in fields if text is not None])
