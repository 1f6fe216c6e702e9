"""Generated functions, and the annotations of their parameters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from opgen.spec.model import Member, Port


class Function(NamedTuple):
    name: str
    parameters: list[str]
    returns: str
    body: list[str]


class Functions:
    """The functions of one module. Ops that need the same function share it."""

    def __init__(self) -> None:
        self.by_text: dict[str, Function] = {}

    def add(self, function: Function) -> str:
        return self.by_text.setdefault(repr(function[1:]), function).name

    @property
    def names(self) -> set[str]:
        return {function.name for function in self.by_text.values()}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def declaration(member: Member) -> str:
    return f"{member.id}: {member.sort.annotation}"


def shaped_like(port: Port, item: str, sequence: str = "Sequence[{}]") -> str:
    return {"single": item, "optional": f"{item} | None", "variadic": sequence.format(item)}[port.arity]
