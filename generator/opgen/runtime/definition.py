"""What a generated dialect tells the runtime about itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeVar

from opgen.runtime.kinds import INTS, Kind
from opgen.runtime.text.reader import Reader
from opgen.runtime.values import Failure, Ints, Parametric, Type

if TYPE_CHECKING:
    from opgen.runtime.availability import Availability

T = TypeVar("T")
Arity = Literal["single", "optional", "variadic"]
SLOTS = 64
"""The most values in a variadic group. IRDL forces one type on a true variadic, so it gets optional slots."""


class Port(NamedTuple):
    """An operand or a result."""

    name: str
    cls: type[Type]
    arity: Arity = "single"

    def check(self, value: Type | tuple[Type, ...] | None) -> None:
        """Raises ValueError for a type of another class."""
        for type_ in value if isinstance(value, tuple) else () if value is None else (value,):
            if not isinstance(type_, self.cls):
                wanted = getattr(self.cls, "NAME", None) or getattr(self.cls, "KEYWORD", "type")
                raise ValueError(f"'{self.name}' must be a {wanted}, not {type_}")


class Attribute(NamedTuple):
    name: str
    kind: Kind[Any]
    required: bool = True
    default: Any = None
    shown: Literal["as given", "always", "unless default"] = "as given"
    """In custom syntax."""
    refers_to: tuple[str, ...] = ()
    """Of a symbol: the ops that it may name, if not any."""

    def value(self, found: T | None, decode: Callable[[T], Any]) -> Any:
        """Raises ValueError, with the reason, if the attribute is missing or of another kind."""
        if found is None:
            if self.required:
                raise ValueError(f"needs the attribute '{self.name}'")
            return self.default
        try:
            return decode(found)
        except ValueError:
            raise ValueError(f"attribute '{self.name}' must be {self.kind.description}") from None


class Body(NamedTuple):
    """A region. If it names a terminator, a bare one is implicit."""

    name: str
    terminator: str | None = None
    arity: Arity = "single"
    """An optional region may have no block. A variadic is slots inside, of which the unused have none."""
    many_blocks: bool = False


class Successor(NamedTuple):
    name: str
    arity: Arity = "single"


class Implied(NamedTuple):
    """A type that a format leaves out."""

    port: str
    infer: Callable[..., Any]
    uses: tuple[str, ...] = ()
    """The operands, attributes and results that `infer` takes."""


def grouped(members: Sequence[Body | Successor], items: Sequence[T], what: str) -> list[Sequence[T]]:
    """Divide an op's regions or successors, of which the last may be variadic. Raises ValueError if they do not fit."""
    fixed = sum(member.arity != "variadic" for member in members)
    if len(items) < fixed or (len(items) > fixed and fixed == len(members)):
        raise ValueError(f"takes {'at least ' * (fixed < len(members))}{fixed} {what}, but has {len(items)}")
    return [*([item] for item in items[:fixed]), *[items[fixed:]] * (len(members) - fixed)]


class Ports:
    """The operands or the results of an op, and how a flat list of values divides among them."""

    def __init__(self, role: Literal["operand", "result"], *ports: Port, is_native: bool = False) -> None:
        self.role, self.ports = role, ports
        self.attribute = f"{role}SegmentSizes"
        self.flexible = sum(port.arity != "single" for port in ports)
        self.slots = [SLOTS if port.arity == "variadic" else 1 for port in ports]
        self.slotted = self.flexible > 1 or (SLOTS in self.slots and not is_native)
        """Whether IRDL wants a segment attribute. Users see one only if several ports are flexible."""
        self.is_native = is_native

    def sizes(self, count: int, stated: Ints | None) -> Ints:
        """The number of values in each port. Raises ValueError, with the reason, if there is no such division."""
        rest = count - len(self.ports) + self.flexible
        if self.flexible > 1 and stated is None:
            raise ValueError(f"needs the attribute '{self.attribute}'")
        sizes = stated or tuple([1 if port.arity == "single" else rest for port in self.ports])
        fit = len(sizes) == len(self.ports) and all(
            (port.arity == "single") <= size <= most
            for port, size, most in zip(self.ports, sizes, self.slots, strict=True)
        )
        if not fit or sum(sizes) != count:
            marks = {"single": "", "optional": "?", "variadic": f" (up to {SLOTS})"}
            wanted = ", ".join(port.name + marks[port.arity] for port in self.ports)
            division = f" divided as {list(stated)}" if stated else ""
            raise ValueError(f"takes the {self.role}s ({wanted}), but has {count}{division}")
        return sizes

    def to_slots(self, sizes: Ints) -> Ints:
        if self.is_native:
            return sizes
        return tuple([int(i < size) for size, most in zip(sizes, self.slots, strict=True) for i in range(most)])

    def from_slots(self, filled: Ints) -> Ints:
        if self.is_native:
            return filled
        items = iter(filled)
        return tuple([sum(next(items, 0) for _ in range(most)) for most in self.slots])

    def split(self, values: Sequence[T], sizes: Ints) -> list[Sequence[T]]:
        items = iter(values)
        return [[next(items) for _ in range(size)] for size in sizes]

    def unpack(self, groups: list[Sequence[T]]) -> list[Any]:
        """Each group as its port presents it: one value, a value or None, or a tuple."""
        return [
            tuple(group) if port.arity == "variadic" else group[0] if group else None
            for port, group in zip(self.ports, groups, strict=True)
        ]

    def pack(self, values: Sequence[Any]) -> list[Sequence[Any]]:
        """The inverse of `unpack`."""
        return [
            list(value) if port.arity == "variadic" else [] if value is None else [value]
            for port, value in zip(self.ports, values, strict=True)
        ]


class OpText(NamedTuple):
    """An op between its two syntaxes. Operands and types are grouped by port; attributes are MLIR's text."""

    operands: list[Sequence[str]]
    operand_types: list[Sequence[Type]]
    result_types: list[Sequence[Type]]
    attributes: dict[str, str]
    regions: Sequence[Sequence[str]] = ()
    successors: Sequence[Sequence[str]] = ()
    spelled: Mapping[str, str] = {}
    """For a printer, whose `attributes` show declared types in their own syntax: MLIR's text of each."""


def left_to_mlir(*_: object) -> NoReturn:
    raise NotImplementedError("MLIR itself verifies, parses and prints the ops of a native dialect")


@dataclass(frozen=True, eq=False)
class OpDef:
    name: str
    operands: Ports
    results: Ports
    verify: Callable[..., Iterator[Failure]] = left_to_mlir
    """Takes operand types, attributes, regions and result types, in that order."""
    parse: Callable[[Reader], OpText] = left_to_mlir
    print: Callable[[OpText], str] = left_to_mlir
    deprecated: str | None = None
    attributes: tuple[Attribute, ...] = ()
    regions: tuple[Body, ...] = ()
    successors: tuple[Successor, ...] = ()
    implied: tuple[Implied, ...] = ()
    traits: frozenset[str] = frozenset()
    native: tuple[str, ...] = ()
    """The traits that MLIR itself acts on."""
    parents: tuple[str, ...] = ()
    plain: str | None = None
    """A pattern for the op's syntax at its tidiest, if that can be told without a parser."""

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return self.operands.ports + self.results.ports

    @cached_property
    def classes(self) -> list[type[Type]]:
        return [port.cls for port in self.ports]

    @cached_property
    def matches(self) -> Callable[[str, int], re.Match[str] | None]:
        return re.compile(self.plain or "(?!)").match

    @cached_property
    def is_simple(self) -> bool:
        return not (self.operands.flexible or self.results.flexible)

    @cached_property
    def region_slots(self) -> int:
        return sum(SLOTS if body.arity == "variadic" else 1 for body in self.regions)

    @cached_property
    def defaulted(self) -> list[Attribute]:
        """The attributes whose defaults are put in or left out on printing."""
        return [attribute for attribute in self.attributes if attribute.shown != "as given"]

    @cached_property
    def has_surroundings(self) -> bool:
        return bool(self.regions or self.successors)


@dataclass(frozen=True)
class DialectDef:
    name: str
    ops: Sequence[OpDef]
    declared: Sequence[type[Parametric]] = ()
    views: Sequence[type] = field(default=(), repr=False)
    is_native: bool = False
    """MLIR has the dialect already. The spec only adds builders, tables and docs for some of its ops."""
    availability: Availability | None = None
    rewrites: str | None = None
    """The module that holds its rewrites and folds, which is imported only when they are wanted."""


OPS: dict[str, OpDef] = {}
"""The ops of the dialects that are loaded, by name."""


def segments_text(sizes: Ints) -> str:
    return f"array<i32: {INTS.show(sizes)[1:-1]}>"
