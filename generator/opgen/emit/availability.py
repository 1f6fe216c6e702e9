"""For each type combination in an op's table: a test that passes, one that fails, and a line of the docs."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.emit import suites
from opgen.emit.python import render
from opgen.rules.subject import Case, OpSubject, is_well_formed
from opgen.rules.witnesses import first_upset
from opgen.runtime.availability import Availability, Names, Row, Target, listing
from opgen.runtime.functions import element_of, with_element
from opgen.runtime.values import Type, native_type


def elements_of(subject: OpSubject, case: Case) -> Names:
    text = suites.op_text(subject, case)
    return tuple(element_of(t) for group in (*text.operand_types, *text.result_types) for t in group)


def retyped(subject: OpSubject, example: Case, types: Names, skipped: tuple[int, ...]) -> Case | None:
    """`example` with these element types in its columns, if that is valid."""
    if len(elements_of(subject, example)) - len(skipped) != len(types):
        return None
    remaining, case = iter(types), dict(example)

    def changed(old: Type) -> Type:
        return with_element(old, native_type(next(remaining)))

    for i, port in enumerate((*subject.model.operands, *subject.model.results)):
        if i not in skipped and (old := example[port.id]):
            case[port.id] = tuple(map(changed, old)) if port.arity == "variadic" else changed(old)
    return case if is_well_formed(tuple(case.values())) and first_upset(subject.outcome(case)) is None else None


def least_target(availability: Availability, rows: list[Row]) -> Target:
    """One that meets each of `rows`."""
    names = [name for row in rows for name in (row.names if row.all_of else row.names[:1])]
    extensions = {name: availability.extensions[name] for name in names if name in availability.extensions}
    profiles = [name for name in names if name not in extensions]
    for extension in extensions.values():
        profiles += extension.profiles[:1] if not set(profiles) & set(extension.profiles) else ()
    versions = [row.since for row in rows] + [extension.since for extension in extensions.values()]
    return Target(max(versions, key=availability.versions.index), tuple(profiles), tuple(extensions))


def lesser_targets(availability: Availability, target: Target) -> Iterator[Target]:
    for name in reversed(target.extensions):
        yield target._replace(extensions=tuple(other for other in target.extensions if other != name))
    yield Target(availability.versions[0], target.profiles)
    yield Target(target.version)


def suite(subject: OpSubject, examples: list[Case], availability: Availability) -> dict[str, str]:
    op, cases = subject.model, []
    for i, (types, parts) in enumerate(availability.combinations[op.full_name].items()):
        attempts = (retyped(subject, example, types, availability.tables[op.full_name].skipped) for example in examples)
        if not (case := next(filter(None, attempts), None)):
            raise op.name.fault(
                f"no example of {op.name} is valid with the types {availability.spelled(types)} of its table",
                "mend the row, or add an example that these types fit",
            )
        target = least_target(availability, [rows[0] for rows in parts if rows])
        cases.append((target, suites.function(subject, f"row_{i}_available", case)))
        for lesser in lesser_targets(availability, target):
            fault = availability.fault(op.full_name, elements_of(subject, case), lesser)
            if fault and not any(availability.target_faults(lesser)):
                expected = [suites.Expectation("error", 0, f"'{op.full_name}' op {fault}")]
                cases.append((lesser, suites.function(subject, f"row_{i}_lacking", case)._replace(expected=expected)))
                break
    attribute = f"{op.full_name.partition('.')[0]}.target_env"
    functions = [function._replace(attributes=f"{attribute} = {dictionary(target)}") for target, function in cases]
    text = render("diagnostics.mlir.j2", functions=functions, ends=False, options=" --check-availability")
    return {"availability.mlir": text} if functions else {}


def dictionary(target: Target) -> str:
    profiles, extensions = (listing([f'"{name}"' for name in names]) for names in target[1:])
    return f'{{version = "{target.version}", profiles = {profiles}, extensions = {extensions}}}'


def table_lines(availability: Availability, op: str) -> list[tuple[str, str, str]]:
    """Types, profiles and extensions."""

    def cell(rows: list[Row]) -> str:
        return "; or ".join(
            (" and " if row.all_of else " or ").join(row.names)
            + f" (since {row.since})" * (row.since != availability.versions[0])
            for row in rows
        )

    return [
        (availability.spelled(types)[1:-1].replace(",", ", "), cell(profiles), cell(extensions))
        for types, (profiles, extensions) in availability.combinations.get(op, {}).items()
    ]
