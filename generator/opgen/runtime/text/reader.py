"""A token reader over MLIR text: what generated parsers are written in."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from opgen.runtime.values import Failure, Parametric, Type, builtin_type, native_type

T = TypeVar("T")
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
OPEN_STRING = f"{STRING}?"
"""For searches, which would otherwise start again at each escaped quote of a string that is never closed."""
OPERAND = r"%[\w$.-]+(?:#\d+)?"
SPACE = re.compile(r"\s*(?://[^\n]*\s*)*")
WORD = re.compile(r"[A-Za-z_][\w$.]*")
WORD_PART = re.compile(r"[\w$.]")
INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,32}|\d{1,40})")
SIGIL_NAME = r"[!#][\w$.]+(?:-(?!>)[\w$.]*)*"
TYPE_NAME = re.compile(rf"{SIGIL_NAME}|[A-Za-z_]\w*")
ATOM = re.compile(rf"{STRING}|{SIGIL_NAME}|@?-?[\w$.]+(?:(?<=\d[eE])[-+]\d+)?(?:::@[\w$.]+)*|@{STRING}")
BRACKET = re.compile(rf"{OPEN_STRING}|//[^\n]*|->|[<>]=(?!\s*[\"\[])|[][(){{}}<>]")
NAME_INSIDE = re.compile(rf"{OPEN_STRING}|//[^\n]*|[!#]\w+<[\w.]+|{SIGIL_NAME}")
BLOCK = re.compile(r"\^[\w$.-]+")
NEXT_BLOCK = re.compile(r",\s*\^")
NEXT_REGION = re.compile(r",\s*\{")
LABEL = re.compile(r"\^[\w$.-]+(?:\([^\n]*\))?:")
STRING_TOKEN, OPERAND_TOKEN = re.compile(STRING), re.compile(OPERAND)
NEXT_OPERAND = re.compile(r",\s*(?://[^\n]*\s*)*%")
RESULTS = re.compile(r"%[\w$.-]+(?::\d+)?(?:\s*,\s*%[\w$.-]+(?::\d+)?)*\s*=")
ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
DEEPEST = 200
HIGHEST_RANK = 256
HIGH_RANK = re.compile(rf"<\s*(?:[\d?]+\s*x\s*){{{HIGHEST_RANK + 1}}}")
REGION = "\0"
"""Stands for a region in an op's text. The region itself is translated where it lies."""
EMPTY_REGION = re.compile(r"\{\s*(?://[^\n]*\s*)*\}")

TypeClass = type[Type]
Declared = type[Parametric]
DECLARED: dict[str, Declared] = {}
"""The types and attributes of the dialects that are loaded, by name."""
KNOWN: ContextVar[dict[str, Declared]] = ContextVar("declared", default=DECLARED)
"""Those that a reader knows unless it is told otherwise. A build puts its own in their place."""
BY_INTERNAL: dict[str, Parametric] = {}
"""Saves reading a type again when MLIR prints one that was written here."""


class SyntaxFault(ValueError):
    def __init__(self, offset: int, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.offset, self.hint = offset, hint


def quote(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\\x7f]', lambda match: f"\\{ord(match[0]):02X}", text) + '"'


class Reader:
    """`position` is always at a token; `end` is where the last one ended.

    With `internal`, declared types are in the spelling that MLIR prints rather than their own.
    """

    def __init__(self, text: str, internal: bool = False, declared: dict[str, Declared] | None = None) -> None:
        self.text, self.internal, self.declared = text, internal, KNOWN.get() if declared is None else declared
        self.aliases: dict[str, Type] = {}
        self.maps: dict[str, str] = {}
        """The affine maps that have aliases."""
        self.failures: list[tuple[int, str, Failure]] = []
        """Broken rules of the types read so far: offset, type name, failure."""
        self.known: dict[str, Parametric] = {}
        self.position = self.end = self.depth = 0
        self.advance(0)

    def advance(self, end: int) -> None:
        self.end = self.position = end
        if self.text[end : end + 1] in " \t\n\r/":
            self.position = SPACE.match(self.text, end).end()  # type: ignore[union-attr]

    def fail(self, expected: str, offset: int | None = None) -> NoReturn:
        offset = self.position if offset is None else offset
        found = re.match(r"[\w%$.!#]+|[^ \t\n]", self.text[offset : offset + 40])
        raise SyntaxFault(offset, f"expected {expected}, found {repr(found[0]) if found else 'the end of the text'}")

    def finish(self) -> None:
        if self.position < len(self.text):
            self.fail("nothing more")

    def peek(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def accept(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.position):
            return False
        end = self.position + len(literal)
        if literal[-1].isalnum() and WORD_PART.match(self.text, end):
            return False
        self.advance(end)
        return True

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            self.fail(f"'{literal}'")

    def token(self, pattern: re.Pattern[str], what: str) -> str:
        if not (match := pattern.match(self.text, self.position)):
            self.fail(what)
        self.advance(match.end())
        return match[0]

    def choice(self, words: tuple[str, ...]) -> str:
        for word in words:
            if self.accept(word):
                return word
        self.fail(f"one of {', '.join(words)}")

    def integer(self) -> int:
        word = self.token(INTEGER, "an integer")
        return int(word, 16 if "x" in word else 10)

    def string(self) -> str:
        def unescape(match: re.Match[bytes]) -> bytes:
            return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else ESCAPES[match[1]]

        raw = self.token(STRING_TOKEN, "a string")[1:-1].encode()
        return re.sub(rb'\\([0-9a-fA-F]{2}|[nt"\\])', unescape, raw).decode(errors="replace")

    def separated(self, item: Callable[[], T], close: str | None = None) -> list[T]:
        """Items between commas: one or more, or with `close` any number and then that token."""
        if close and self.accept(close):
            return []
        items = [item()]
        while self.accept(","):
            items.append(item())
        if close:
            self.expect(close)
        return items

    def operand(self) -> str:
        return self.token(OPERAND_TOKEN, "an operand such as %0")

    def at_operand(self) -> bool:
        """Whether an operand follows, rather than the results of the next op."""
        return self.peek("%") and not RESULTS.match(self.text, self.position)

    def operands(self) -> list[str]:
        names = [self.operand()] if self.at_operand() else []
        while names and NEXT_OPERAND.match(self.text, self.position):
            self.expect(",")
            names.append(self.operand())
        return names

    def successor(self) -> str:
        return self.token(BLOCK, "a block such as ^bb1")

    def at_successor(self) -> bool:
        """Whether a block's name follows, rather than the label that starts the next block."""
        return self.peek("^") and not (
            "\n" in self.text[self.end : self.position] and LABEL.match(self.text, self.position)
        )

    def successors(self) -> list[str]:
        names = [self.successor()] if self.at_successor() else []
        while names and NEXT_BLOCK.match(self.text, self.position):
            self.expect(",")
            names.append(self.successor())
        return names

    def follows(self, read: Callable[[Reader], object]) -> bool:
        """Whether `read` would succeed here."""
        end, depth, failures = self.end, self.depth, len(self.failures)
        try:
            read(self)
        except SyntaxFault:
            return False
        finally:
            self.advance(end)
            self.depth = depth
            del self.failures[failures:]
        return True

    def clause(self, keywords: tuple[str, ...], seen: set[str]) -> str | None:
        """The keyword of the next of some clauses that may come in any order, but only once."""
        start = self.position
        keyword = next((word for word in keywords if self.accept(word)), None)
        if keyword in seen:
            raise SyntaxFault(start, f"'{keyword}' is given twice")
        seen.update([keyword] if keyword else [])
        return keyword

    def struct(self, fields: Mapping[str, Callable[[Reader], Any]], required: Collection[str]) -> dict[str, Any]:
        """`name = value` pairs, in any order."""
        seen: set[str] = set()
        found: dict[str, Any] = {}
        while len(found) < len(fields) and (not found or self.accept(",")):
            if not (name := self.clause(tuple(fields), seen)):
                if found:
                    self.fail(f"one of {', '.join(fields)}")
                break
            self.expect("=")
            found[name] = fields[name](self)
        for name in required:
            if name not in found:
                self.fail(f"'{name} = ...'")
        return found

    def brackets(self) -> None:
        """Skip from an opening bracket to its partner."""
        depth = 0
        for match in BRACKET.finditer(self.text, self.position):
            if match.end() - match.start() == 1 and match[0] != '"':
                depth += 1 if match[0] in "([{<" else -1
                if depth == 0:
                    return self.advance(match.end())
                if depth > DEEPEST:
                    raise SyntaxFault(match.start(), f"brackets nest more than {DEEPEST} deep")
        raise SyntaxFault(self.position, f"'{self.text[self.position]}' is never closed")

    def type(self, bare: TypeClass = Type) -> Type:
        """Any type, or a declared attribute. The name of `bare` may be left out."""
        start = self.position
        if issubclass(bare, Parametric) and (self.peek("<") or not (bare.BRACKETED or self.peek(("!", "#")))):
            return self.parametric(bare, start)
        if self.peek("("):
            self.brackets()
            self.expect("->")
            (self.brackets if self.peek("(") else self.type)()
        else:
            name = self.token(TYPE_NAME, "a type")
            if name in self.declared:
                return self.parametric(self.declared[name], start)
            if name in self.aliases:
                return self.aliases[name]
            if self.peek("<"):
                word = WORD.match(self.text, self.position + 1)
                if word and (cls := self.declared.get(f"{name}.{word[0]}")):
                    self.advance(word.end())
                    value = self.parametric(cls, start)
                    self.expect(">")
                    return value
                self.brackets()
        text = self.text[start : self.end]
        if len(text) > HIGHEST_RANK and HIGH_RANK.search(text):
            self.fail(f"a rank of at most {HIGHEST_RANK}", start)
        if "!" not in text and "#" not in text and "//" not in text:
            return native_type(text)
        self.descend()
        value = builtin_type(self.respell(text, start), lambda inner: self.within(inner).type())
        value.internal = text if self.internal else self.respell(text, start, internal=True)
        self.depth -= 1
        return value

    def within(self, text: str) -> Reader:
        """A reader for part of a type that this one has read."""
        reader = Reader(text, declared=self.declared)
        reader.depth = self.depth
        return reader

    def types(self, bare: TypeClass = Type) -> list[Type]:
        return self.separated(lambda: self.type(bare))

    def types_of(self, operands: list[str], bare: TypeClass = Type) -> list[Type]:
        """One type for each operand."""
        types = []
        for i in range(len(operands)):
            if i:
                self.expect(",")
            types.append(self.type(bare))
        return types

    def type_groups(self, *arities: str, alone: bool) -> list[list[Type]]:
        """One side of a function type, divided among ports of which only the last may be optional or variadic."""
        start = self.position
        types = [self.type()] if alone and not self.peek("(") else self.parenthesized_types()
        fixed = arities.count("single")
        if len(types) < fixed or ("variadic" not in arities and len(types) > len(arities)):
            self.fail(f"{len(arities)} types", start)
        return [[type_] for type_ in types[:fixed]] + [types[fixed:]] * (len(arities) - fixed)

    def parenthesized_types(self) -> list[Type]:
        self.expect("(")
        return self.separated(self.type, ")")

    def function_type(self) -> tuple[list[Type], list[Type]]:
        inputs = self.parenthesized_types()
        self.expect("->")
        return inputs, self.parenthesized_types() if self.peek("(") else [self.type()]

    def parametric(self, cls: Declared, start: int) -> Type:
        # Most types hold no nested brackets and recur often, so they are looked up by their text.
        close = self.text.find(">", self.position, self.position + 400) + 1
        key = cls.NAME + self.text[self.position : close]
        is_loaded = self.declared is DECLARED  # a build has classes of its own
        value = (BY_INTERNAL if self.internal and is_loaded else self.known).get(key) if close else None
        if value is not None:
            self.advance(close)
        else:
            self.descend()
            value = self.spelled(cls) if self.internal else cls.read(self)
            self.depth -= 1
            if is_loaded:
                BY_INTERNAL[value.internal] = value
            if self.end == close:
                self.known[key] = value
        if value.failures:
            self.failures += [(start, cls.NAME, failure) for failure in value.failures]
        return value

    def spelled(self, cls: Declared) -> Parametric:
        if not cls.PARAMETERS:
            return cls()
        self.expect("<")
        texts = map(self.resolved, self.separated(self.attribute, ">"))
        return cls(*(kind.unspell(text) for kind, text in zip(cls.PARAMETERS.values(), texts, strict=True)))

    def resolved(self, text: str) -> str:
        """`text` with affine maps in place of their aliases."""
        return NAME_INSIDE.sub(lambda match: self.maps.get(match[0], match[0]), text) if self.maps else text

    def descend(self) -> None:
        self.depth += 1
        if self.depth > DEEPEST // 2:
            raise SyntaxFault(self.position, f"regions or types nest more than {DEEPEST // 2} deep")

    def attribute(self) -> str:
        """Any attribute, in the spelling that MLIR reads."""
        start = self.position
        if self.peek("("):
            self.type()
        elif self.peek(("[", "{")):
            self.brackets()
        else:
            self.token(ATOM, "an attribute")
            if self.position == self.end and self.peek(("<", "(", "[")):
                self.brackets()
            if self.text[start] not in "!#@" and self.accept(":"):
                self.type()
        text = self.text[start : self.end]
        return text if self.internal else self.respell(text, start, internal=True)

    def respell(self, text: str, offset: int, internal: bool = False) -> str:
        """`text` without comments, and with the declared types in it in their own spelling or in MLIR's."""
        if "!" not in text and "#" not in text and "//" not in text:
            return text
        resume, pieces, done = self.end, [], 0
        for match in NAME_INSIDE.finditer(text):
            if match.start() >= done and (match[0].replace("<", ".") in self.declared or match[0] in self.aliases):
                self.position = offset + match.start()
                nested = self.type()
                pieces += [text[done : match.start()], nested.internal if internal else nested]
                done = self.end - offset
            elif match.start() >= done and text.startswith("//", match.start()):
                pieces.append(text[done : match.start()])
                done = match.end()
        self.advance(resume)
        return "".join([*pieces, text[done:]])

    def attributes(self, into: dict[str, str]) -> None:
        """An attribute dictionary, if one follows."""
        if self.accept("{"):
            self.separated(lambda: self.entry(into), "}")

    def properties(self, into: dict[str, str]) -> None:
        """A dictionary in angle brackets, if one follows."""
        if self.accept("<"):
            self.attributes(into)
            self.expect(">")

    def entry(self, into: dict[str, str]) -> None:
        name = self.token(STRING_TOKEN if self.peek('"') else WORD, "an attribute name")
        name = name[1:-1] if name[0] == '"' and WORD.fullmatch(name[1:-1]) else name
        self.put(into, name, self.attribute() if self.accept("=") else "unit")

    def put(self, attributes: dict[str, str], name: str, text: str) -> None:
        if name in attributes:
            raise SyntaxFault(self.end - 1, f"attribute '{name}' is given twice")
        attributes[name] = text

    def region(self, terminator: str | None = None) -> str:
        """Read a region. Only a reader that translates a whole module can keep its contents."""
        if not self.peek("{"):
            self.fail("'{'")
        self.brackets()
        return REGION

    def optional_region(self, terminator: str | None = None) -> list[str]:
        """A region that may have no block, and then counts as absent."""
        if not (empty := EMPTY_REGION.match(self.text, self.position)):
            return [self.region(terminator)]
        self.advance(empty.end())
        return []

    def region_list(self, terminator: str | None = None) -> list[str]:
        """The regions of a variadic group."""
        found = [self.listed_region(terminator)] if self.peek("{") else []
        while found and NEXT_REGION.match(self.text, self.position):
            self.expect(",")
            found.append(self.listed_region(terminator))
        return found

    def listed_region(self, terminator: str | None) -> str:
        if not terminator and EMPTY_REGION.match(self.text, self.position):
            raise SyntaxFault(self.position, "each of a variadic group of regions needs a block")
        return self.region(terminator)
