"""The test files of a dialect: each example as a function that must print back, each witness as one that must fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from opgen.emit.python import render
from opgen.rules.subject import Case, OpSubject, TypeSubject
from opgen.rules.witnesses import Evidence
from opgen.runtime import values
from opgen.runtime.definition import OpText
from opgen.runtime.kinds import SYMBOL_NAME
from opgen.runtime.text.custom import read_custom, write_custom
from opgen.runtime.text.generic import write_generic
from opgen.runtime.text.reader import REGION, Reader
from opgen.runtime.values import Elements, Failure, Type
from opgen.spec.format import walk
from opgen.spec.model import Op, Region, Successor

VERBATIM_KINDS = ("kinds.I32", "kinds.I64", "kinds.INTS", "kinds.BOOL", "kinds.TYPE")
"""Those that MLIR prints just as they are written here."""


class Expectation(NamedTuple):
    severity: str
    line: int
    """Counted from the op's first line."""
    message: str


class Function(NamedTuple):
    name: str
    arguments: list[str]
    lines: list[str]
    results: list[tuple[str, str]]
    expected: Sequence[Expectation] = ()
    check: str = ""
    attributes: str = ""
    before: Sequence[str] = ()
    """The lines of the ops that its symbols name."""
    blocks: Sequence[str] = ()
    """The labels of its successors."""


def attribute_text(kind: Any, value: Any, public: bool) -> str:
    if isinstance(value, Elements) and value.is_splat and not value.source.endswith(value.type):
        return f"dense<{'1.0' if value.type.element.is_float else '1'}> : {value.type}"
    return str(kind.public(value) if public else kind.spell(value))


def items_of(case: Case, member: Region | Successor) -> tuple[Any, ...]:
    value = case[member.id]
    return tuple(value) if member.arity == "variadic" else (value,) * (value is not None)


def op_text(subject: OpSubject, case: Case, names: Iterator[str] | None = None) -> OpText:
    """`names` gives one for each operand."""
    names = names or (f"%arg{i}" for i in count())
    op, definition = subject.model, subject.definitions[subject.model.full_name]
    types = definition.operands.pack([case[port.id] for port in op.operands])
    attributes, spelled = (
        {
            str(attribute.name): attribute_text(subject.kind(attribute), value, public)
            for attribute in sorted(op.attributes, key=lambda attribute: attribute.name)
            if (value := case[attribute.id]) is not None and (value or attribute.kind != "kinds.UNIT")
        }
        for public in (True, False)
    )
    results = definition.results.pack([case[port.id] for port in op.results])
    regions = [[REGION] * len(items_of(case, region)) for region in op.regions]
    labels = count(1)
    blocks = [[f"^bb{next(labels)}" for _ in items_of(case, successor)] for successor in op.successors]
    return OpText(
        [[next(names) for _ in group] for group in types], types, results, attributes, regions, blocks, spelled
    )


def has_directive(op: Op) -> bool:
    """A directive is users' code, which a build does not run."""
    return any(element.kind == "custom" for element in walk(op.format))


def custom_text(subject: OpSubject, text: OpText) -> str | None:
    """The op in custom syntax, if that reads back."""
    definition = subject.definitions[subject.model.full_name]
    try:
        printed = write_custom(definition, text)
        reader = Reader(printed.removeprefix(definition.name).replace(REGION, "{ops}"), declared=subject.declared)
        again = read_custom(reader, definition)
        reader.finish()
    except (ValueError, LookupError):
        return None
    defaulted = {attribute.name for attribute in definition.defaulted}
    is_same = again[:3] == text[:3] and list(map(list, again[4:6])) == list(map(list, text[4:6]))
    return printed if is_same and again.attributes.keys() - defaulted == text.attributes.keys() - defaulted else None


def outline(subject: OpSubject, text: OpText, generic: bool = False) -> str:
    """The op from its name on, in custom syntax if that can say it, and without the contents of its regions."""
    is_custom = not (generic or subject.dialect.is_native or has_directive(subject.model))
    printed = custom_text(subject, text) if is_custom else None
    return printed or write_generic(subject.definitions[subject.model.full_name], text)


def regions_of(subject: OpSubject, case: Case) -> list[values.Region]:
    return [item for region in subject.model.regions for item in items_of(case, region)]


def spelled(subject: OpSubject, case: Case, text: OpText, generic: bool = False) -> str:
    line = outline(subject, text, generic)
    for region in regions_of(subject, case):
        body = "".join(f"  {row}\n" for row in region.text.splitlines())
        line = line.replace(REGION, f"{{\n{body}}}", 1)
    return line


def targets(subject: OpSubject, case: Case) -> Iterator[str]:
    """A definition of each symbol that `case` names."""
    named = {symbol: a for a in subject.model.attributes if isinstance(symbol := case[a.id], values.Symbol)}
    for symbol, attribute in named.items():
        if target := subject.target_of(attribute):
            example = target.example(target.model.examples[0]) | {"sym_name": SYMBOL_NAME.read(Reader(symbol))}
            yield from spelled(target, example, op_text(target, example)).split("\n")
        else:
            yield f"func.func private {symbol}{symbol.type}"


def function(subject: OpSubject, name: str, case: Case, generic: bool = False) -> Function:
    op, text = subject.model, op_text(subject, case)
    arguments = [
        f"{value}: {type_}"
        for pair in zip(text.operands, text.operand_types, strict=True)
        for value, type_ in zip(*pair, strict=True)
    ]
    results = [(f"%out{i}", str(type_)) for i, type_ in enumerate(t for group in text.result_types for t in group)]
    line = spelled(subject, case, text, generic)
    exact = not ("\n" in line or line[0] == '"' or any(item.alias for item in subject.dialect.declared)) and all(
        a.kind in VERBATIM_KINDS or a.kind.endswith(("_ENUM", "_ATTRIBUTE"))
        for a in op.attributes
        if a.name in text.attributes
    )
    labels = []
    for i, block in enumerate((item for successor in op.successors for item in items_of(case, successor)), 1):
        taken = ", ".join(f"%b{i}_{j}: {type_}" for j, type_ in enumerate(block.arguments))
        labels.append(f"^bb{i}({taken}):" if taken else f"^bb{i}:")
    assignment = f"{', '.join(value for value, _ in results)} = " * bool(results)
    return Function(
        name, arguments, (assignment + line).split("\n"), results * ("terminator" not in op.native),
        check=line if exact else op.full_name, before=list(targets(subject, case)), blocks=labels,
    )  # fmt: skip


def expectation(subject: OpSubject, case: Case, failure: Failure) -> Expectation:
    line = 0
    gaps = outline(subject, op_text(subject, case)).split(REGION)
    for body, gap in zip(regions_of(subject, case) if failure.at else (), gaps, strict=False):
        line += gap.count("\n") + 1
        if any(op is failure.at for op in (*body.ops, body.terminator)):
            line += failure.at.location  # type: ignore[union-attr]
            break
        line += len(body.text.splitlines())
    return Expectation("warning" if failure.warning else "error", line, failure.describe(subject.model.full_name))


def structural(subject: OpSubject, example: Case) -> Iterator[Function]:
    """Cases for what the runtime checks ahead of the rules."""
    op = subject.model
    faults: list[tuple[str, Case, str]] = [
        (f"{port.name}_class", {port.id: Type("index")}, f"'{port.name}' must be a")
        for port in (*op.operands, *op.results)
        if port.cls.name != "Type" and port.arity != "variadic" and example[port.id]
    ]
    faults += [
        (f"{a.name}_missing", {a.id: None}, f"needs the attribute '{a.name}'") for a in op.attributes if a.required
    ]
    faults += [("parent", {}, f"must be directly inside '{name}'") for name in op.parents[:1] if not fits_function(op)]
    for name, changes, message in faults:
        found = function(subject, name, example | changes, generic=True)
        yield found._replace(expected=[Expectation("error", 0, f"'{op.full_name}' op {message}")])
    if (found := function(subject, "undefined_symbol", example)).before:
        yield found._replace(before=(), expected=[Expectation("error", 0, "which is not defined")])


def fits_function(op: Op) -> bool:
    return not op.parents or "func.func" in op.parents


def op_suite(subject: OpSubject, evidence: Evidence) -> dict[str, str]:
    op = subject.model
    valid = [function(subject, f"example_{i}", case) for i, case in enumerate(evidence.examples)]
    for written, case in zip(op.examples, evidence.examples, strict=False):
        if not has_directive(op) and not custom_text(subject, op_text(subject, case)):
            raise next(iter(written), op.name).fault(f"the format of {op.name} does not read this example back")
    invalid = []
    for i, case in sorted(evidence.witnesses.items()):
        failures = subject.failures(op.checks[i], case)[: 1 if i in evidence.final else None]
        found = function(subject, op.checks[i].name, case)
        invalid.append(found._replace(expected=[expectation(subject, case, failure) for failure in failures]))
    invalid += structural(subject, evidence.examples[0]) if evidence.examples else ()
    ends = "terminator" in op.native
    files = {"ops.mlir": valid * fits_function(op), "invalid.mlir": invalid}
    templates = {"ops.mlir": "ops.mlir.j2", "invalid.mlir": "diagnostics.mlir.j2"}
    return {
        name: render(templates[name], functions=found, ends=ends, options="") for name, found in files.items() if found
    }


def type_suite(subject: TypeSubject, evidence: Evidence) -> dict[str, str]:
    name = subject.model.full_name
    valid = [(f"example_{i}", subject.build(case), None) for i, case in enumerate(evidence.examples)]
    invalid = [
        (subject.model.checks[i].name, subject.build(case), subject.failures(subject.model.checks[i], case)[0])
        for i, case in sorted(evidence.witnesses.items())
    ]
    files = {"ops.mlir": valid, "invalid.mlir": invalid}
    return {
        file: render("types.mlir.j2", name=name, cases=cases, negative=cases is invalid)
        for file, cases in files.items()
        if cases
    }


def suite_folder(name: str) -> str:
    """For an op, type or attribute by its full name."""
    dialect, _, own = name.lstrip("!#").partition(".")
    prefix = {"!": "type.", "#": "attribute."}.get(name[0], "")
    return f"tests/{dialect}/{prefix}{own}"
