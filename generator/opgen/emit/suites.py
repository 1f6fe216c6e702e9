"""The test files of a dialect: each example as a function that must print back, each witness as one that must fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from opgen.emit.python import render
from opgen.rules.subject import Case, OpSubject, TypeSubject
from opgen.rules.witnesses import Evidence
from opgen.runtime.definition import OpText
from opgen.runtime.text.generic import write_generic
from opgen.runtime.text.reader import REGION, Reader
from opgen.runtime.values import Elements, Failure, Type
from opgen.spec.format import walk
from opgen.spec.model import Op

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


def attribute_text(kind: Any, value: Any) -> str:
    if isinstance(value, Elements) and value.is_splat and not value.source.endswith(value.type):
        return f"dense<{'1.0' if value.type.element.is_float else '1'}> : {value.type}"
    return str(value) if isinstance(value, Type) else str(kind.spell(value))


def op_text(subject: OpSubject, case: Case, names: Iterator[str] | None = None) -> OpText:
    """`names` gives one for each operand."""
    names = names or (f"%arg{i}" for i in count())
    op, definition = subject.model, subject.definitions[subject.model.full_name]
    types = definition.operands.pack([case[port.id] for port in op.operands])
    attributes: dict[str, str] = {
        attribute.name: attribute_text(subject.kind(attribute), value)
        for attribute in sorted(op.attributes, key=lambda attribute: attribute.name)
        if (value := case[attribute.id]) is not None and (value or attribute.kind != "kinds.UNIT")
    }
    results = definition.results.pack([case[port.id] for port in op.results])
    regions = [[REGION] * bool(case[region.id]) for region in op.regions]
    return OpText([[next(names) for _ in group] for group in types], types, results, attributes, regions)


def has_directive(op: Op) -> bool:
    """A directive is users' code, which a build does not run."""
    return any(element.kind == "custom" for element in walk(op.format))


def reads_back(subject: OpSubject, text: OpText) -> bool:
    definition = subject.definitions[subject.model.full_name]
    try:
        printed = definition.print(text).replace(REGION, "{ops}")
        reader = Reader(printed, declared=subject.declared)
        again = definition.parse(reader)
        reader.finish()
    except (ValueError, LookupError):
        return False
    return again[:3] == text[:3] and again.attributes.keys() == text.attributes.keys()


def spelled(subject: OpSubject, case: Case, text: OpText, generic: bool = False) -> str:
    """The op from its name on, in custom syntax if that can say it."""
    definition = subject.definitions[subject.model.full_name]
    custom = not (generic or subject.is_native) and not has_directive(subject.model) and reads_back(subject, text)
    line = definition.name + definition.print(text) if custom else write_generic(definition, text)
    for region in filter(None, (case[region.id] for region in subject.model.regions)):
        body = "".join(f"  {row}\n" for row in region.text.splitlines())
        line = line.replace(REGION, f"{{\n{body}}}", 1)
    return line


def function(subject: OpSubject, name: str, case: Case, generic: bool = False) -> Function:
    text = op_text(subject, case)
    arguments = [
        f"{value}: {type_}"
        for pair in zip(text.operands, text.operand_types, strict=True)
        for value, type_ in zip(*pair, strict=True)
    ]
    results = [(f"%out{i}", str(type_)) for i, type_ in enumerate(t for group in text.result_types for t in group)]
    line = spelled(subject, case, text, generic)
    op = subject.model
    exact = not ("\n" in line or op.regions or has_directive(op)) and all(
        a.kind in VERBATIM_KINDS for a in op.attributes if a.name in text.attributes
    )
    assignment = f"{', '.join(value for value, _ in results)} = " * bool(results)
    return Function(name, arguments, (assignment + line).split("\n"), results, check=line if exact else op.full_name)


def expectation(subject: OpSubject, case: Case, failure: Failure) -> Expectation:
    line = 0
    for region in subject.model.regions if failure.at else ():
        body = case[region.id]
        if any(op is failure.at for op in (*body.ops, body.terminator)):
            line += 1 + failure.at.location  # type: ignore[union-attr]
            break
        line += 1 + len(body.text.splitlines())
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
    faults += [("parent", {}, f"must be directly inside '{op.parent}'")] * bool(op.parent)
    for name, changes, message in faults:
        found = function(subject, name, example | changes, generic=True)
        yield found._replace(expected=[Expectation("error", 0, f"'{op.full_name}' op {message}")])


def op_suite(subject: OpSubject, evidence: Evidence) -> dict[str, str]:
    op = subject.model
    valid = [function(subject, f"example_{i}", case) for i, case in enumerate(evidence.examples)]
    for written, case in zip(op.examples, evidence.examples, strict=True):
        if not has_directive(op) and not reads_back(subject, op_text(subject, case)):
            raise next(iter(written), op.name).fault(f"the format of {op.name} does not read this example back")
    invalid = []
    for i, case in sorted(evidence.witnesses.items()):
        failures = subject.failures(op.checks[i], case)[: 1 if i in evidence.final else None]
        found = function(subject, op.checks[i].name, case)
        invalid.append(found._replace(expected=[expectation(subject, case, failure) for failure in failures]))
    invalid += structural(subject, evidence.examples[0]) if evidence.examples else ()
    ends = "terminator" in op.native
    files = {"ops.mlir": [] if op.parent or ends else valid, "invalid.mlir": invalid}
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
