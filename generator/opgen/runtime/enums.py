"""The kinds of enums: plain ones and sets of bits, stored as integers or as attributes with a name of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from opgen.runtime.kinds import TYPED_INTEGER, Integer, Kind
from opgen.runtime.text.reader import Reader, quote
from opgen.runtime.values import with_name, without_name

T = TypeVar("T")


class Enum(Kind[str]):
    def __init__(self, cases: Mapping[str, int], type_: str = "i32") -> None:
        self.cases, self.storage = cases, Integer(type_)
        self.description = f"one of {', '.join(f'{case} ({number})' for case, number in cases.items())}"

    def read(self, reader: Reader) -> str:
        return reader.choice(tuple(self.cases))

    def show(self, value: str) -> str:
        return value

    def spell(self, value: str) -> str:
        if value not in self.cases:
            raise ValueError(f"'{value}' is not {self.description}")
        return self.storage.spell(self.cases[value])

    def unspell(self, text: str) -> str:
        return list(self.cases)[list(self.cases.values()).index(self.storage.unspell(text))]


class BitEnum(Kind[tuple[str, ...]]):
    """A set of keywords, or `none`. Without a separator, several are written `"a|b"`. A group names several at once."""

    def __init__(
        self,
        cases: Mapping[str, int],
        type_: str = "i32",
        groups: Mapping[str, tuple[str, ...]] = {},
        separator: str | None = None,
    ) -> None:
        self.cases, self.storage, self.groups, self.separator = cases, Integer(type_), groups, separator
        self.words = {case: (case,) for case in cases} | dict(groups) | {"none": ()}
        self.description = f"a set of {', '.join(f'{case} ({number})' for case, number in cases.items())}"

    def read(self, reader: Reader) -> tuple[str, ...]:
        start = reader.position
        if reader.peek('"'):
            words = [word.strip() for word in reader.string().split("|")]
            if not set(words) <= self.words.keys():
                reader.fail(f"some of {'|'.join(self.cases)}", start)
        else:
            words = [reader.choice(tuple(self.words))]
            while self.separator and reader.follows(self.next_word):
                words.append(self.next_word(reader))
        return self.ordered(words)

    def next_word(self, reader: Reader) -> str:
        reader.expect(str(self.separator).strip())
        return reader.choice(tuple(self.words))

    def ordered(self, words: list[str] | tuple[str, ...]) -> tuple[str, ...]:
        if unknown := set(words) - self.words.keys():
            raise ValueError(f"'{min(unknown)}' is not in {self.description}")
        chosen = {case for word in words for case in self.words[word]}
        return tuple(case for case in self.cases if case in chosen)

    def show(self, value: tuple[str, ...]) -> str:
        words, rest = [], list(self.ordered(value))
        for name, group in self.groups.items():
            if set(group) <= set(rest):
                words.append(name)
                rest = [case for case in rest if case not in group]
        text = (self.separator or "|").join(words + rest) or "none"
        return quote(text) if "|" in text and not self.separator else text

    def spell(self, value: tuple[str, ...]) -> str:
        return self.storage.spell(sum(self.cases[case] for case in self.ordered(value)))

    def unspell(self, text: str) -> tuple[str, ...]:
        if (bits := self.storage.unspell(text)) & ~sum(self.cases.values()):
            raise ValueError(text)
        return tuple(case for case, bit in self.cases.items() if bits & bit)


class EnumAttribute(Kind[T]):
    """An enum inside an attribute: `#demo.flags<a>`, or without brackets `#demo<colour red>`."""

    def __init__(self, enum: Kind[T], name: str, brackets: bool, is_native: bool) -> None:
        self.enum, self.name, self.brackets, self.is_native = enum, name, brackets, is_native
        self.description = f"a {name}"

    def read(self, reader: Reader) -> T:
        if reader.peek("#"):
            start = reader.position
            try:
                return self.unspell(reader.attribute())
            except ValueError:
                reader.fail(self.description, start)
        opened = reader.accept("<")
        value = self.enum.read(reader)
        if opened:
            reader.expect(">")
        return value

    def show(self, value: T) -> str:
        return f"<{self.enum.show(value)}>" if self.brackets else self.enum.show(value)

    def spell(self, value: T) -> str:
        return self.public(value) if self.is_native else f"{self.name}<{self.enum.spell(value)}>"

    def public(self, value: T) -> str:
        return with_name(self.name, " " * (not self.brackets) + self.show(value))

    def unspell(self, text: str) -> T:
        """In its own spelling or in MLIR's."""
        if (body := without_name(self.name, text)) == text:
            raise ValueError(text)
        return self.enum.unspell(body[1:-1]) if TYPED_INTEGER.fullmatch(body[1:-1]) else super().unspell(body)
