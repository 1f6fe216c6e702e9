"""The kinds of attributes and of type parameters: how each is spelled, in custom syntax and in MLIR's own."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from opgen.runtime.text.reader import HIGHEST_RANK, WORD, Reader, quote
from opgen.runtime.text.reader import STRING as QUOTED
from opgen.runtime.values import (
    AffineMap,
    Container,
    Elements,
    Ints,
    Parametric,
    Symbol,
    Type,
    Typed,
    lengths,
    native_type,
    without_name,
)

T = TypeVar("T")
P = TypeVar("P", bound=Parametric)
TYPED_INTEGER = re.compile(r"(-?\d+)(?: : (?:index|[su]?i\d+))?")
SHAPE_PREFIX = re.compile(r"(?:(?:\d+|\?)\s*x\s*)*")
DIMENSIONS = re.compile(r"(?:\d+|\?)(?:\s*x\s*(?:\d+|\?))*")
LONG_NUMBER = re.compile(r"\d{19}")
REFERENCE = re.compile(rf"@(?:{WORD.pattern}|{QUOTED})(?:::@(?:{WORD.pattern}|{QUOTED}))*")
NUMBER = re.compile(r"0x[0-9a-fA-F]+|-?\d+\.\d*(?:[eE][-+]?\d+)?")


class Kind(Generic[T]):
    """`read` and `show` are the custom syntax of a value. `spell` and `unspell` are its MLIR attribute."""

    description: str

    def read(self, reader: Reader) -> T:
        raise NotImplementedError

    def show(self, value: T) -> str:
        return self.spell(value)

    def spell(self, value: T) -> str:
        return str(value)

    def public(self, value: T) -> str:
        """The attribute as users write it in a dictionary."""
        return self.spell(value)

    def unspell(self, text: str) -> T:
        """Raises ValueError if the attribute is of another kind."""
        reader = Reader(text, internal=True)
        value = self.read(reader)
        reader.finish()
        return value

    def decode(self, attribute: Any) -> T:
        return self.unspell(str(attribute))

    def parse(self, reader: Reader) -> str:
        return self.spell(self.read(reader))

    def print(self, text: str) -> str:
        """The custom syntax of an attribute as MLIR prints it, but with declared types in their own syntax."""
        return self.show(self.unspell(text))


class Integer(Kind[int]):
    """Written with one type, but read with any: real files are loose about it."""

    description = "an integer"

    def __init__(self, type_: str) -> None:
        self.type = type_

    def read(self, reader: Reader) -> int:
        return reader.integer()

    def show(self, value: int) -> str:
        return str(value)

    def spell(self, value: int) -> str:
        return f"{value:d} : {self.type}"

    def unspell(self, text: str) -> int:
        if not (match := TYPED_INTEGER.fullmatch(text)):
            raise ValueError(text)
        return int(match[1])


class Real(Kind[float]):
    description = "a float"

    def __init__(self, type_: str, layout: str) -> None:
        self.type, self.layout = type_, struct.Struct(layout)

    def read(self, reader: Reader) -> float:
        start, word = reader.position, reader.token(NUMBER, self.description)
        try:
            data = int(word, 16).to_bytes(self.layout.size) if word.startswith("0x") else None
        except OverflowError:
            reader.fail(f"the bits of an {self.type}", start)
        return float(self.layout.unpack(data)[0] if data else word)

    def show(self, value: float) -> str:
        if value - value != 0:
            return "0x" + self.layout.pack(value).hex().upper()
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(value)))

    def spell(self, value: float) -> str:
        return f"{self.show(value)} : {self.type}"

    def unspell(self, text: str) -> float:
        return super().unspell(self.print(text))

    def print(self, text: str) -> str:
        return text.removesuffix(f" : {self.type}")


class Boolean(Kind[bool]):
    description = "true or false"

    def read(self, reader: Reader) -> bool:
        return reader.choice(("false", "true")) == "true"

    def spell(self, value: bool) -> str:
        return "true" if value else "false"


class Unit(Kind[bool]):
    """True where it is present."""

    description = "a unit attribute"

    def read(self, reader: Reader) -> bool:
        return bool(reader.choice(("unit",)))

    def spell(self, value: bool) -> str:
        return "unit"


class String(Kind[str]):
    description = "a string"

    def read(self, reader: Reader) -> str:
        return reader.string()

    def spell(self, value: str) -> str:
        return quote(value)


class Opaque(Kind[str]):
    """Any attribute, as text."""

    description = "an attribute"

    def read(self, reader: Reader) -> str:
        return reader.attribute()

    def print(self, text: str) -> str:
        return text


class Checked(Kind[T]):
    """Text that `make` turns into a value, or refuses with a ValueError."""

    def __init__(self, make: Callable[[Reader], T], description: str) -> None:
        self.make, self.description = make, description

    def read(self, reader: Reader) -> T:
        start = reader.position
        try:
            return self.make(reader)
        except ValueError:
            reader.fail(self.description, start)

    def print(self, text: str) -> str:
        return text


def read_typed(reader: Reader) -> Typed:
    return Typed(re.sub(r"\s*:\s*(?=[^:]*$)", " : ", reader.attribute()))


class SymbolKind(Kind[Symbol]):
    description = "a symbol such as @name"

    def read(self, reader: Reader) -> Symbol:
        return Symbol(reader.token(REFERENCE, self.description))

    def spell(self, value: Symbol) -> str:
        return str(value) if value.startswith("@") else SYMBOL_NAME.show(value)


class SymbolName(String):
    """A string that is written as a symbol."""

    def read(self, reader: Reader) -> str:
        reader.expect("@")
        return reader.string() if reader.peek('"') else reader.token(WORD, "a name")

    def show(self, value: str) -> str:
        return "@" + (value if WORD.fullmatch(value) else quote(value))

    def unspell(self, text: str) -> str:
        return STRING.unspell(text)


class TypeKind(Kind[Type]):
    description = "a type"

    def read(self, reader: Reader) -> Type:
        return reader.type()

    def show(self, value: Type) -> str:
        return str(value)

    public = show

    def spell(self, value: Type) -> str:
        return value.internal if isinstance(value, Type) else value

    def print(self, text: str) -> str:
        return text


class Array(Kind[tuple[T, ...]]):
    """A bracketed list. A format that supplies its own delimiters takes the items alone, through `Items`."""

    def __init__(self, item: Kind[T], description: str) -> None:
        self.item, self.description = item, description

    def read(self, reader: Reader) -> tuple[T, ...]:
        reader.expect("[")
        return tuple(reader.separated(lambda: self.item.read(reader), "]"))

    def show(self, value: tuple[T, ...]) -> str:
        return f"[{', '.join(map(self.item.show, value))}]"

    def spell(self, value: tuple[T, ...]) -> str:
        return f"[{', '.join([self.item.spell(item).removesuffix(' : i64') for item in value])}]"

    def public(self, value: tuple[T, ...]) -> str:
        return f"[{', '.join([self.item.public(item).removesuffix(' : i64') for item in value])}]"

    def unspell(self, text: str) -> tuple[T, ...]:
        return tuple(map(self.item.unspell, self.pieces(text)))

    def print(self, text: str) -> str:
        return f"[{', '.join(map(self.item.print, self.pieces(text)))}]"

    def pieces(self, text: str) -> list[str]:
        reader = Reader(re.sub(r"^array<\w+:? ?(.*)>$", r"[\1]", text), internal=True)
        reader.expect("[")
        return reader.separated(reader.attribute, "]")


class Dense(Array[T]):
    """Written like an array, and stored as `array<i32: 1, 2>`."""

    def __init__(self, item: Kind[T], element: str) -> None:
        super().__init__(item, f"an array of {element}")
        self.element = element

    def spell(self, value: tuple[T, ...]) -> str:
        return f"array<{self.element}{': ' * bool(value)}{self.show(value)[1:-1]}>"

    public = spell


class Maybe(Kind[T | None]):
    """An optional parameter. MLIR holds a unit where it is absent."""

    def __init__(self, item: Kind[T]) -> None:
        self.item, self.description = item, item.description

    def read(self, reader: Reader) -> T | None:
        return self.item.read(reader)

    def show(self, value: T | None) -> str:
        return "" if value is None else self.item.show(value)

    def spell(self, value: T | None) -> str:
        return "unit" if value is None else self.item.spell(value)

    def unspell(self, text: str) -> T | None:
        return None if text == "unit" else self.item.unspell(text)


class Items(Array[T]):
    def read(self, reader: Reader) -> tuple[T, ...]:
        return () if reader.peek(("]", "}", ")", ">")) else tuple(reader.separated(lambda: self.item.read(reader)))

    def show(self, value: tuple[T, ...]) -> str:
        return super().show(value)[1:-1]

    def print(self, text: str) -> str:
        return super().print(text)[1:-1]


class Dims(Kind[Ints]):
    """Lengths joined by x, as in `2x?x4`. MLIR holds them as a string, which it handles far faster than an array."""

    description = "lengths such as 2x3"

    def read(self, reader: Reader) -> Ints:
        return self.bounded(reader, reader.token(DIMENSIONS, self.description))

    def bounded(self, reader: Reader, text: str) -> Ints:
        words = text.replace("x", " ").split()
        if len(words) > HIGHEST_RANK:
            reader.fail(f"a rank of at most {HIGHEST_RANK}", reader.end - len(text))
        if LONG_NUMBER.search(text) and any(len(word) > 19 or (word != "?" and int(word) >> 63) for word in words):
            reader.fail("lengths and strides that fit in 63 bits", reader.end - len(text))
        return lengths(words)

    def show(self, value: Ints) -> str:
        return "x".join(map(str, value))

    def spell(self, value: Ints) -> str:
        return f'"{"x".join(map(str, value))}"'

    def unspell(self, text: str) -> Ints:
        return lengths(text.strip('"').replace("x", " ").split())


class Shape(Dims):
    """Lengths that lead up to an element type, as in `2x?x4x`."""

    def read(self, reader: Reader) -> Ints:
        return self.bounded(reader, reader.token(SHAPE_PREFIX, self.description))

    def show(self, value: Ints) -> str:
        return "".join([f"{n}x" for n in value])


class ElementsKind(Kind[Elements]):
    description = "a dense elements attribute"

    def read(self, reader: Reader) -> Elements:
        start, text = reader.position, reader.attribute()
        data, _, type_ = text.rpartition(" : ")
        if not isinstance(native_type(type_), Container):
            reader.fail(f"{self.description}, such as dense<1> : tensor<2xi32>", start)
        return self.elements(type_, "[" not in data and '"' not in data, text)

    def elements(self, type_: str, is_splat: bool, source: object) -> Elements:
        container = native_type(type_)
        if not isinstance(container, Container):
            raise ValueError(type_)
        return Elements(container, is_splat, source)

    def spell(self, value: Elements) -> str:
        return str(value.source)

    def decode(self, attribute: Any) -> Elements:
        if not type(attribute).__name__.startswith("Dense") or not hasattr(attribute, "is_splat"):
            raise ValueError("not dense")
        return self.elements(str(attribute.type), attribute.is_splat, attribute)

    def parse(self, reader: Reader) -> str:
        return reader.attribute()

    def print(self, text: str) -> str:
        return text


class Declared(Kind[P]):
    """An attribute that a spec declares. Inside another one it is shown without its name."""

    def __init__(self, cls: type[P], bare: bool = False) -> None:
        self.cls, self.bare, self.description = cls, bare, f"a {cls.NAME}"

    def read(self, reader: Reader) -> P:
        start = reader.position
        value = reader.type(self.cls)
        if not isinstance(value, self.cls):
            reader.fail(self.description, start)
        return value

    def show(self, value: P) -> str:
        return value.bare if self.bare else str(value)

    def spell(self, value: P) -> str:
        return value.internal

    def public(self, value: P) -> str:
        return str(value)

    def unspell(self, text: str) -> P:
        """Its dialect need not be loaded."""
        return self.read(Reader(text, internal=True, declared={self.cls.NAME: self.cls}))

    def print(self, text: str) -> str:
        return without_name(self.cls.NAME, text) if self.bare else text


I32, I64, INDEX = Integer("i32"), Integer("i64"), Integer("index")
F32, F64 = Real("f32", ">f"), Real("f64", ">d")
TYPED = Checked(read_typed, "an attribute with a type, such as 1 : i32")
AFFINE_MAP = Checked(lambda reader: AffineMap(reader.resolved(reader.attribute())), "an affine map")
SYMBOL, SYMBOL_NAME = SymbolKind(), SymbolName()
BOOL, UNIT, STRING, ATTRIBUTE, TYPE = Boolean(), Unit(), String(), Opaque(), TypeKind()
INTS, INDICES = Array(I64, "an array of integers"), Array(INDEX, "an array of integers")
STRINGS = Array(STRING, "an array of strings")
DIMS, SHAPE, ELEMENTS = Dims(), Shape(), ElementsKind()
