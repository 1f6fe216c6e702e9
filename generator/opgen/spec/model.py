"""The checked model of a dialect.

It is immutable and complete: templates are merged, traits and constraints are expanded into rules, expressions are
compiled, and every name is known to exist. Emitters read it and report no errors of their own about a spec's text.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opgen.rules.checks import Check
from opgen.rules.expressions import ATOM, Code, combined, variable
from opgen.rules.sorts import BLOCK, REGION, Sort, list_of, optional
from opgen.rules.syntax import identifier, spelling
from opgen.runtime.availability import Availability
from opgen.runtime.definition import Arity
from opgen.runtime.patterns import Match
from opgen.spec import schema
from opgen.spec.constraints import Constraint
from opgen.spec.format import Element
from opgen.spec.source import Text


def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.replace(".", "_").split("_"))


def with_arity(item: Sort, arity: Arity) -> Sort:
    return {"single": item, "optional": optional(item), "variadic": list_of(item)}[arity]


def closure(uses: frozenset[str], lets: dict[str, Code]) -> set[str]:
    """`uses`, and all that the lets among them use."""
    needed = set(uses)
    for name in reversed(lets):
        if name in needed:
            needed |= lets[name].uses
    return needed


@dataclass(frozen=True)
class Named:
    name: Text

    @cached_property
    def id(self) -> str:
        return identifier(self.name)


@dataclass(frozen=True)
class Port(Named):
    """An operand or a result."""

    cls: Sort
    arity: Arity
    constraint: str
    """As written."""
    allowed: Constraint = field(repr=False, compare=False)

    @property
    def sort(self) -> Sort:
        return with_arity(self.cls, self.arity)


@dataclass(frozen=True)
class Inference:
    """How a result's type follows from the operands and attributes."""

    whole: Code | None
    parameters: dict[str, Code]
    free: dict[str, Sort]
    """The parameters that nothing gives. A builder takes them as arguments."""

    def code(self, cls: Sort) -> Code:
        given = [f"{key}={code.text}" for key, code in self.parameters.items()] + [f"{key}={key}" for key in self.free]
        return self.whole or combined(f"{cls}({', '.join(given)})", cls, ATOM, *self.parameters.values())


@dataclass(frozen=True)
class Attribute(Named):
    """An op's attribute, or a parameter of a type."""

    kind: str
    """Python for its `opgen.runtime.kinds.Kind`."""
    value: Sort
    written: str
    optional: bool = False
    default: Text | None = None
    """In custom syntax for an op; an expression for a type."""
    elide: bool = False
    refers_to: tuple[str, ...] = ()
    is_loose: bool = False
    """Whether it always prints with a space in front."""

    @property
    def required(self) -> bool:
        return not self.optional and self.default is None

    @property
    def sort(self) -> Sort:
        return optional(self.value) if self.optional and self.kind != "kinds.UNIT" else self.value


@dataclass(frozen=True)
class Region(Named):
    terminator: str | None
    arity: Arity
    many_blocks: bool

    @property
    def sort(self) -> Sort:
        return with_arity(REGION, self.arity)


@dataclass(frozen=True)
class Successor(Named):
    arity: Arity
    arguments: Code | None
    """The types that it is passed; of a variadic, a list of them for each block."""

    @property
    def sort(self) -> Sort:
        return with_arity(BLOCK, self.arity)


Member = Port | Attribute | Region | Successor


@dataclass(frozen=True)
class Verified(Named):
    """What ops, types and attributes have in common."""

    full_name: str
    summary: str
    description: str
    attributes: tuple[Attribute, ...]
    lets: dict[str, Code]
    checks: tuple[Check, ...]
    format: tuple[Element, ...]
    examples: tuple[Any, ...]

    def lets_for(self, uses: frozenset[str]) -> list[str]:
        """The lets that code with these `uses` needs, in order."""
        needed = closure(uses, self.lets)
        return [name for name in self.lets if name in needed]


@dataclass(frozen=True)
class Declared(Verified):
    """A type or an attribute."""

    sort: Sort
    defaults: dict[str, Code]
    alias: str | None


@dataclass(frozen=True)
class Method(Named):
    """Of an interface; with a body, of an op."""

    summary: str
    arguments: dict[str, str]
    """The annotation of each, by its Python name."""
    returns: str
    body: Code | None = None
    hook: str | None = None


@dataclass(frozen=True)
class Interface(Named):
    summary: str
    methods: tuple[Method, ...]


@dataclass(frozen=True)
class Rewrite(Named):
    summary: str
    group: str
    match: dict[str, Match]
    bound: dict[str, Sort]
    """The names that `match` gives values."""
    when: Code | None
    to: Code
    """Calls of a `Maker`."""
    written: schema.Rewrite


@dataclass(frozen=True)
class Op(Verified):
    operands: tuple[Port, ...]
    regions: tuple[Region, ...]
    successors: tuple[Successor, ...]
    results: tuple[Port, ...]
    inferences: dict[str, Inference]
    implied: dict[str, Code]
    """The types that the format leaves out, by their port's name, in an order in which they can be worked out."""
    traits: tuple[str, ...]
    native: tuple[str, ...]
    parents: tuple[str, ...]
    compute: str | None
    deprecated: str | None
    syntax: str
    """Its format, as text."""
    written: schema.Op
    """Its spec, for the parts that are resolved only once all ops are known."""
    methods: tuple[Method, ...] = ()
    fold: Code | None = None
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def members(self) -> tuple[Member, ...]:
        """In the order that the verifier takes them."""
        return (*self.operands, *self.attributes, *self.regions, *self.successors, *self.results)

    def members_for(self, uses: frozenset[str]) -> list[Member]:
        needed = closure(uses, self.lets)
        return [member for member in self.members if member.id in needed]

    @property
    def names(self) -> dict[str, Code]:
        """What its expressions may use."""
        members = {spelling(member.name): variable(member.name, member.sort) for member in self.members}
        return members | {spelling(name): variable(name, self.lets[identifier(name)].sort) for name in self.written.let}

    @property
    def is_plain(self) -> bool:
        """Whether it is one value, made from operands and attributes alone."""
        return [port.arity for port in self.results] == ["single"] and not (self.regions or self.successors)

    @property
    def stem(self) -> str:
        return self.name.replace(".", "_")

    @property
    def view(self) -> str:
        return f"{camel(self.name)}Op"


@dataclass(frozen=True)
class Dialect(Named):
    summary: str
    targets: tuple[str, ...]
    constants: dict[str, str]
    """Python for each enum's kind, and for the scalar types of each named constraint."""
    declared: tuple[Declared, ...]
    ops: tuple[Op, ...]
    directives: dict[str, str]
    is_native: bool
    availability: Availability | None
    interfaces: tuple[Interface, ...]
