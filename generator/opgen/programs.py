"""Random valid programs, from the same specs and the same edits that give the negative tests."""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import prod
from pathlib import Path
from random import Random
from typing import Any

from opgen.emit import suites
from opgen.emit.package import Package
from opgen.rules.subject import Case, OpSubject, is_well_formed
from opgen.rules.witnesses import first_upset
from opgen.runtime.functions import is_static
from opgen.runtime.values import UNDEFINED, Type
from opgen.spec.project import read_project

LENGTHS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 33, 48, 64, 70)
MOST_ELEMENTS, HIGHEST_RANK = 20_000, 5


class Programs:
    """`admits` may rule some types out, such as those that a back end lacks."""

    def __init__(self, project: Path, dialect: str, admits: Callable[[Any], bool] = lambda _: True) -> None:
        [model] = [found for found in read_project(project) if found.name == dialect]
        namespace = Package(model).namespace
        self.subjects: dict[str, OpSubject] = {
            op.name: OpSubject(op, model, namespace) for op in model.ops if op.examples and op.results
        }
        self.examples = {
            name: list(map(subject.example, subject.model.examples)) for name, subject in self.subjects.items()
        }
        self.admits = admits

    def function(self, seed: int, length: int = 4, ops: Collection[str] | None = None) -> str:
        """A function of about `length` ops, drawn from `ops`, each using an earlier result where it can."""
        draft = Draft(self, Random(seed))
        for _ in range(length):
            draft.add(draft.random.choice(sorted(ops or self.subjects)))
        return draft.text()

    def is_valid(self, subject: OpSubject, case: Case) -> bool:
        for value in (item for group in case.values() for item in (group if type(group) is tuple else [group])):
            shape = getattr(value, "shape", ())
            if (
                not is_static(shape + getattr(value, "strides", ()))
                or prod(shape) > MOST_ELEMENTS
                or len(shape) > HIGHEST_RANK
            ):
                return False
            if isinstance(value, Type) and not (is_well_formed(value) and self.admits(value)):
                return False
        return first_upset(subject.outcome(case)) is None and not any(check.hooked for check in subject.model.checks)


class Draft:
    def __init__(self, programs: Programs, random: Random) -> None:
        self.programs, self.random = programs, random
        self.arguments: dict[str, Type] = {}
        self.results: dict[str, Type] = {}
        self.unused: list[str] = []
        self.lines: list[str] = []

    def relaid(self, subject: OpSubject, value: Any, may_repeat: bool) -> Any:
        """A type with other strides, if it has any: in another order, with gaps, or with a zero."""
        if not hasattr(value, "strides") or self.random.random() < 0.5:
            return value
        strides, step = [0] * len(value.shape), self.random.choice((1, 1, 1, 2))
        for i in self.random.sample(range(len(strides)), len(strides)):
            if not (may_repeat and self.random.random() < 0.15):
                strides[i] = step
                step *= max(value.shape[i], 1) + self.random.choice((0, 0, 0, 1, 3))
        return subject.editor.rebuilt(value, strides=tuple(strides))

    def edited(self, subject: OpSubject, case: Case, fixed: str | None) -> Case:
        """One random edit: of one value, or of one length or element type wherever it occurs."""
        types = {name: value for name, value in case.items() if hasattr(value, "shape") and name != fixed}
        lengths, choice = sorted({n for value in types.values() for n in value.shape}), self.random.random()
        if lengths and choice < 0.4:
            old, new = self.random.choice(lengths), self.random.choice(LENGTHS)
            return case | {
                name: subject.editor.rebuilt(x, shape=tuple(new if n == old else n for n in x.shape))
                for name, x in types.items()
            }
        if choice < 0.55:
            return case | self.random.choice([*subject.editor.joint_edits(types), {}])
        name = self.random.choice([name for name in subject.sorts if name != fixed])
        return case | {name: self.random.choice([*subject.editor.edits(case[name], subject.sorts[name]), case[name]])}

    def settled(self, subject: OpSubject, case: Case) -> Case | None:
        return next((c for c in (subject.reinferred(case), case) if c and self.programs.is_valid(subject, c)), None)

    def around(self, subject: OpSubject, case: Case, port: str, value: Any) -> Case | None:
        """`case` with `value` as one operand, and the rest edited until they suit it."""
        old, case = case[port], dict(case)
        renamed = dict(zip(getattr(old, "shape", ())[::-1], getattr(value, "shape", ())[::-1], strict=False))
        for name, other in case.items():
            if hasattr(other, "shape") and hasattr(old, "shape") and hasattr(value, "shape"):
                shape = value.shape if other.shape == old.shape else tuple(renamed.get(n, n) for n in other.shape)
                case[name] = subject.editor.rebuilt(
                    other, shape=shape, element=value.element if other.element == old.element else other.element
                )
        case[port] = value
        tries = (case, *(self.edited(subject, case, port) for _ in range(20)))
        return (
            next(filter(None, (self.settled(subject, attempt) for attempt in tries)), None)
            if type(value) is type(old)
            else None
        )

    def add(self, op: str) -> None:
        subject, random = self.programs.subjects[op], self.random
        case, fixed, chosen = random.choice(self.programs.examples[op]), None, {}
        ports = [port.id for port in subject.model.operands if port.arity == "single"]
        for name in reversed(self.unused) if ports else ():
            operand = random.choice([ports[0], *ports])
            if found := self.around(subject, case, operand, self.results[name]):
                case, fixed, chosen = found, operand, {operand: name}
                break
        for _ in range(6 if fixed else 16):
            try:
                case = self.settled(subject, self.edited(subject, case, fixed)) or case
            except UNDEFINED:
                continue
        for port in (*subject.model.operands, *subject.model.results):
            twins = [name for name, type_ in (self.arguments | self.results).items() if type_ == case[port.id]]
            if port.id in ports and port.id != fixed and twins and random.random() < 0.4:
                chosen[port.id] = random.choice(twins)
            elif port.id != fixed:
                other = case | {port.id: self.relaid(subject, case[port.id], port in subject.model.operands)}
                case = other if self.programs.is_valid(subject, other) else case
        for port in subject.model.results:  # it may be returned, so its strides must not overlap
            if hasattr(value := case[port.id], "strides") and (
                0 in value.strides or "ViewLike" in subject.model.traits
            ):
                other = case | {port.id: subject.editor.rebuilt(value, shape=value.shape)}
                case = other if self.programs.is_valid(subject, other) else case
        self.emit(subject, case, chosen)

    def emit(self, subject: OpSubject, case: Case, chosen: dict[str, str]) -> None:
        names = []
        groups = subject.definitions[subject.model.full_name].operands.pack(
            [case[port.id] for port in subject.model.operands]
        )
        for port, group in zip(subject.model.operands, groups, strict=True):
            for type_ in group:
                names.append(chosen.get(port.id) or f"%arg{len(self.arguments)}")
                if port.id not in chosen:
                    self.arguments[names[-1]] = type_
        text = suites.op_text(subject, case, iter(names))
        made = {
            f"%v{len(self.results) + i}": type_
            for i, type_ in enumerate(t for group in text.result_types for t in group)
        }
        self.lines.append(f"{', '.join(made)} = {suites.spelled(subject, case, text)}")
        self.results |= made
        self.unused = [*(name for name in self.unused if name not in names), *made]

    def text(self) -> str:
        returned = [name for name in self.unused if not repeats(self.results[name])]
        types = ", ".join(self.results[name] for name in returned)
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in self.arguments.items())
        head = f"func.func @main({arguments}) -> ({types}) {{"
        return (
            "\n  ".join([head, *self.lines, f"return {', '.join(returned)}{f' : {types}' * bool(returned)}"]) + "\n}\n"
        )


def repeats(type_: Any) -> bool:
    reach = 1
    for stride, n in sorted(zip(getattr(type_, "strides", ()), getattr(type_, "shape", ()), strict=False)):
        if n > 1 and stride < reach:
            return True
        reach += max(n - 1, 0) * stride
    return False
