"""The values that rules see. They are plain Python, so rules run the same at build time and on real IR.

A type is a `str` holding its canonical spelling: it compares, hashes and prints as that, and carries its
parameters as attributes.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from math import inf
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

if TYPE_CHECKING:
    from opgen.runtime.kinds import Kind
    from opgen.runtime.text.reader import Reader

Ints = tuple[int, ...]
INTEGER = re.compile(r"([su]?)i(\d{1,19})")
FLOAT = re.compile(r"b?f(16)|f(32|64|80|128)|f([468])E\dM\d\w*|tf(32)")
AFFINE_MAP = re.compile(r"(?:affine_map ?< ?)?(\(([^()]*)\) ?(?:\[([^][]*)\])? ?-> ?\(([^<>]*)\)) ?>?")
HOLDER = re.compile(r"(tensor|memref|vector|complex)\s*<\s*((?:(?:\d{1,19}|[?*]|\[\d+\])\s*x\s*)*)(.*)>", re.S)
NESTING = re.compile(r'"(?:[^"\\]|\\.)*"|->|[][(){}<>,]')


class Dynamic(int):
    """A `?` length: arithmetic on it gives `?`, any order may hold, and it equals only itself."""

    def __repr__(self) -> str:
        return "?"

    def _unknown(self, other: object = None) -> Any:
        return self

    def _possible(self, other: object) -> bool:
        return True

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _unknown
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = _possible


DYNAMIC = Dynamic(-(2**63))


def lengths(words: list[str]) -> Ints:
    return tuple([DYNAMIC if word == "?" else int(word) for word in words] if "?" in words else map(int, words))


class Type(str):
    """Any MLIR type. The scalar properties are false or zero for other types, unless a parameter has that name."""

    @cached_property
    def internal(self) -> str:
        """The spelling that MLIR's own parser reads."""
        return str(self)

    @property
    def bare(self) -> str:
        """The spelling for where a format already implies the type's name."""
        return str(self)

    @cached_property
    def is_float(self) -> bool:
        return FLOAT.fullmatch(self) is not None

    @cached_property
    def is_integer(self) -> bool:
        return bool(INTEGER.fullmatch(self))

    @cached_property
    def is_unsigned(self) -> bool:
        return self.startswith("ui")

    @cached_property
    def is_signless(self) -> bool:
        return self.is_integer and self[0] == "i"

    @cached_property
    def width(self) -> int:
        match = INTEGER.fullmatch(self) or FLOAT.fullmatch(self)
        return int(match[match.lastindex or 0]) if match else 0


class Holder(Type):
    """A builtin tensor, memref or vector, whether or not it has a plain shape."""

    KEYWORD: ClassVar[str] = "tensor, memref or vector"
    element: Type

    @cached_property
    def internal(self) -> str:
        return self.replace(self.element, self.element.internal)


class UnrankedTensor(Holder):
    KEYWORD = "tensor of unknown rank"


class UnrankedMemRef(Holder):
    KEYWORD = "memref of unknown rank"


class ScalableVector(Holder):
    KEYWORD = "scalable vector"


class ComplexType(Type):
    KEYWORD: ClassVar[str] = "complex number"
    element: Type

    def __new__(cls, element: str) -> Self:
        self = super().__new__(cls, f"complex<{element}>")
        self.element = Type(element)
        return self


class TupleType(Type):
    KEYWORD: ClassVar[str] = "tuple"
    items: tuple[Type, ...]


class FunctionType(Type):
    KEYWORD: ClassVar[str] = "function type"
    inputs: tuple[Type, ...]
    outputs: tuple[Type, ...]


class Container(Holder):
    """A ranked builtin type with a shape and an element type."""

    shape: Ints

    def __new__(cls, shape: Ints, element: str, text: str | None = None) -> Self:
        self = super().__new__(cls, text or f"{cls.KEYWORD}<{''.join(f'{n}x' for n in shape)}{element}>")
        self.shape, self.element = tuple(shape), element if isinstance(element, Type) else native_type(element)
        return self

    @property
    def rank(self) -> int:
        return len(self.shape)


class Tensor(Container):
    KEYWORD = "tensor"


class MemRef(Container):
    KEYWORD = "memref"


class Vector(Container):
    KEYWORD = "vector"


CONTAINERS: dict[str, type[Container]] = {cls.KEYWORD: cls for cls in (Tensor, MemRef, Vector)}


IRREGULAR: dict[str, type[Holder]] = {"tensor": UnrankedTensor, "memref": UnrankedMemRef, "vector": ScalableVector}


def pieces(text: str, mark: str = ",") -> list[str]:
    """`text`, cut at each `mark` outside brackets."""
    found, depth, start = [], 0, 0
    for match in NESTING.finditer(text):
        depth += (match[0] in "([{<") - (match[0] in ")]}>")
        if match[0] == mark and not depth:
            found.append(text[start : match.start()].strip())
            start = match.end()
    return [*found, text[start:].strip()] if text.strip() else []


def builtin_type(text: str, inner: Callable[[str], Type]) -> Type:
    """`inner` reads the types inside it."""
    if (match := HOLDER.fullmatch(text)) and (parts := pieces(match[3])):
        keyword, dimensions, element = match[1], match[2], inner(parts[0])
        if keyword == "complex":
            return ComplexType(element)
        if "*" not in dimensions and "[" not in dimensions:
            return CONTAINERS[keyword](lengths(dimensions.replace("x", " ").split()), element, text)
        holder = IRREGULAR[keyword](text)
        holder.element = element
        return holder
    if text.startswith("tuple<"):
        group = TupleType(text)
        group.items = tuple(map(inner, pieces(text[6:-1])))
        return group
    if text.startswith("(") and len(sides := pieces(text, "->")) == 2:
        function = FunctionType(text)
        function.inputs, function.outputs = (
            tuple(map(inner, pieces(side[1:-1] if side.startswith("(") else side))) for side in sides
        )
        return function
    return Type(text)


@lru_cache(maxsize=4096)
def native_type(text: str) -> Type:
    """A type with no declared one inside it."""
    return builtin_type(text, native_type) if text.count("<") + text.count("(") < 100 else Type(text)


class Typed(str):
    """An attribute that has a type, such as `1 : i32`, as MLIR spells it."""

    type: Type

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, text)
        value, colon, type_ = text.rpartition(" : ")
        if not (value and colon):
            implied = {r"true|false": "i1", r"-?\d+": "i64", r"-?\d+\.\d*(e[-+]?\d+)?": "f64"}
            if not (type_ := next((name for form, name in implied.items() if re.fullmatch(form, text)), "")):
                raise ValueError(f"{text} has no type")
        self.type = native_type(type_)
        return self


class Symbol(str):
    """A reference such as `@f` or `@outer::@f`. In rules, `type` is the `function_type` or `type` of what it names."""

    type = Type("none")


class AffineMap(str):
    """`affine_map<(d0)[s0] -> (d0 + s0)>`, with how many of each it has. The keyword may be left out."""

    dims: int
    symbols: int
    results: int

    def __new__(cls, text: object) -> Self:
        if not (match := AFFINE_MAP.fullmatch(" ".join(str(text).split()))):
            raise ValueError(f"{text} is not an affine map")
        self = super().__new__(cls, f"affine_map<{match[1]}>")
        self.dims, self.symbols, self.results = (
            part.count(",") + 1 if part.strip() else 0 for part in match.groups("")[1:]
        )
        return self


class Parametric(Type):
    """Base of the types and attributes that specs declare."""

    NAME: ClassVar[str]
    """With its sigil and dialect: `!demo.pair`."""
    PARAMETERS: ClassVar[dict[str, Kind[Any]]]
    ALIAS: ClassVar[str | None] = None
    BRACKETED: ClassVar[bool] = True
    """Whether all that follows its name is in angle brackets."""

    @classmethod
    def read(cls, reader: Reader) -> Self:
        """Parse what follows the name."""
        raise NotImplementedError

    def verify(self) -> Iterator[Failure]:
        return iter(())

    @cached_property
    def failures(self) -> tuple[Failure, ...]:
        return collect(self.verify())

    def require_valid(self) -> None:
        """Raises ValueError if this, or a declared value inside it, breaks a rule."""
        for value in (getattr(self, name) for name in self.PARAMETERS):
            for item in value if isinstance(value, tuple | list) else (value,):
                if isinstance(item, Parametric):
                    item.require_valid()
        for failure in self.failures:
            if not failure.warning:
                raise ValueError(failure.describe(self.NAME))

    @cached_property
    def bare(self) -> str:
        return without_name(self.NAME, self) or str(self)

    @cached_property
    def internal(self) -> str:
        spelled = [kind.spell(getattr(self, name)) for name, kind in self.PARAMETERS.items()]
        return f"{self.NAME}<{', '.join(spelled)}>" if spelled else self.NAME


def with_name(name: str, body: str) -> str:
    """The full spelling of a type or an attribute: `#demo.size<1>`, or if `body` is not in brackets `#demo<size 1>`."""
    return name + body if not body or body[0] + body[-1] == "<>" else f"{name.replace('.', '<', 1)}{body}>"


def without_name(name: str, text: str) -> str:
    if text.startswith(name.replace(".", "<", 1)):
        return text[len(name) : -1].strip()
    return text.removeprefix(name)


class Elements(NamedTuple):
    """An elements attribute. `source` is the attribute, or its text: rules never read the data."""

    type: Container
    is_splat: bool
    source: Any


class Op(NamedTuple):
    """An op inside a region."""

    name: str
    traits: frozenset[str]
    operands: tuple[Type, ...]
    results: tuple[Type, ...]
    location: Any = None


class Region(NamedTuple):
    """`arguments` are those of the first block. `ops` are those of all blocks, but for the last terminator."""

    arguments: tuple[Type, ...]
    ops: tuple[Op, ...]
    terminator: Op
    text: str = ""
    blocks: int = 1


NO_OP = Op("", frozenset(), (), ())
"""The terminator of a region that has none."""


class Block(NamedTuple):
    """A successor."""

    arguments: tuple[Type, ...]


class Failure(NamedTuple):
    rule: str
    message: str
    warning: bool = False
    at: Op | None = None
    """The op of a region to report at, in place of the op that is verified."""
    needs_all: bool = False
    """Whether it means anything only if all earlier rules hold, as the equation of a result does."""

    def describe(self, owner: str) -> str:
        """The message of a diagnostic about the op, type or attribute called `owner`."""
        subject = f"'{owner}'" if owner[0] in "!#" else f"'{self.at.name if self.at else owner}' op"
        return f"{subject} {self.message} [{self.rule}]"


UNDEFINED = (ArithmeticError, LookupError, ValueError, AttributeError)
"""What an expression raises on values that it does not apply to."""

MOST_STEPS = 1_000_000


class Budget(threading.local):
    steps: float = inf
    """How many more items the ranges and inner loops of the rules that are running may take."""


BUDGET = Budget()


def collect(checks: Iterator[Failure]) -> tuple[Failure, ...]:
    """Run a generated verifier. A rule that cannot be evaluated is an error unless an earlier one explains it."""
    failures: list[Failure] = []
    outer, BUDGET.steps = BUDGET.steps, MOST_STEPS
    try:
        for failure in checks:
            if not failure.needs_all or all(other.warning or other.needs_all for other in failures):
                failures.append(failure)
    except UNDEFINED as fault:
        if all(failure.warning for failure in failures):
            failures.append(Failure("undefined", f"has values that one of its rules cannot evaluate: {fault}"))
    finally:
        BUDGET.steps = outer
    return tuple(failures)
