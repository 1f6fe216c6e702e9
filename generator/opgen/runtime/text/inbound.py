"""Users' text to the text that MLIR parses.

Every line keeps its number and every op its column, so the locations in the parsed module are the user's. The few
replacements that push later text along a line are recorded, and `original` maps a position back through them.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from opgen.runtime.definition import OPS, OpDef, OpText
from opgen.runtime.diagnostics import suggest
from opgen.runtime.text.custom import read_custom, without_defaults
from opgen.runtime.text.generic import (
    Misshapen,
    dictionary,
    function_type,
    listed,
    read_generic,
    regions_text,
    segments,
    successors_text,
)
from opgen.runtime.text.limits import Expansions, check_arrays, check_nesting
from opgen.runtime.text.reader import ATOM, REGION, SyntaxFault
from opgen.runtime.text.translator import Translator
from opgen.runtime.values import Failure, Parametric, Type, collect

LINE_END = re.compile(r"[ \t]*(?://|\n|$)")
NEXT_OP = re.compile(r"\n[ \t]*%\w+ = ([\w.]+)(?: (%\w+(?:, %\w+)*)( .*))?", re.ASCII)


class Inbound(Translator):
    def __init__(self, text: str, dialects: frozenset[str], keep_locations: bool) -> None:
        super().__init__(text, dialects, internal=False)
        self.keep_locations = keep_locations
        self.names: dict[str, str] = {}
        """An alias for each distinct type, since MLIR resolves an alias much faster than it parses a type."""
        self.prefix = max(re.findall("!_+", text), default="!") + "_"
        """Of those aliases. None of the user's has it."""
        self.plain_types: dict[tuple[type[Type], str], tuple[Type, str]] = {}
        self.tails: dict[tuple[str, int, str], str] = {}
        """What follows the operands of a plain op, by its name, its commas, and the rest of its line."""
        self.expansions = Expansions()
        self.plain: set[str] = set()
        self.doubted: set[str] = set()
        self.shifted: list[int] = []
        """The offsets after which an op may have left its column."""

    def translate(self) -> str:
        if REGION in self.text:
            raise SyntaxFault(self.text.index(REGION), "text cannot hold a NUL character", "save the file as UTF-8")
        check_nesting(self.text)
        check_arrays(self.text)
        self.end = 0
        self.scan()
        if self.names:
            self.replace(0, 0, "".join([f"{alias}={internal} " for internal, alias in self.names.items()]))
        return self.result()

    def previous(self, offset: int) -> str:
        return self.text[max(0, offset - 80) : offset].rstrip()[-1:]

    def visit(self, token: str, start: int) -> None:
        if definition := OPS.get(token):
            if not self.plain_ops(definition, start) and not self.is_key(definition, start):
                self.op(definition, start, generic=False)
        elif token[0] == '"':
            if self.text.startswith("(", self.skip(self.end)):
                self.op(OPS[token[1:-1]], start, generic=True)
        elif token[-1] == "=":
            self.alias(token[:-1].rstrip())
        elif token[0] in "!#":
            if (token := token.replace("<", ".")) not in self.declared:
                what = "type" if token[0] == "!" else "attribute"
                raise SyntaxFault(start, f"unknown {what} '{token}'", suggest(token, self.declared))
            self.position = start
            value = self.type()
            self.replace(start, self.end, self.spell(value))
        elif token == "loc(":
            if not self.keep_locations and self.previous(start) not in ("=", "[", ",", "(", "<"):
                self.position = self.end - 1
                self.brackets()
                self.replace(start, self.end, "")
        elif self.previous(start) == "=" or self.text.startswith("%", self.skip(self.end)):
            raise SyntaxFault(start, f"unknown op '{token}'", suggest(token, OPS))

    def skip(self, offset: int) -> int:
        self.advance(offset)
        return self.position

    def is_key(self, definition: OpDef, start: int) -> bool:
        """Whether an op's name is only the key of an attribute here."""
        ends_key = ("=", ",") if "terminator" in definition.native else ("=", ",", "}")
        return self.text.startswith(ends_key, self.skip(self.end)) and self.previous(start) != "="

    def alias(self, name: str) -> None:
        """Remember what an alias stands for, as rules about a type need its parameters."""
        if name in self.expansions.sizes:  # a use, as in `memref.global @g : !t = ...`
            return
        resume, failures = self.end, len(self.failures)
        self.expansions.add(name, self.definition(resume), self.skip(resume))
        if name[0] == "!" or self.peek(tuple(f"#{dialect}{mark}" for dialect in self.dialects for mark in ".<")):
            self.aliases[name] = self.type()
        elif self.peek("affine_map"):
            self.maps[name] = self.attribute()
        del self.failures[failures:]
        self.end = resume

    def definition(self, start: int) -> str:
        """The text of what an alias stands for, found by its brackets alone."""
        self.advance(start)
        while True:
            if word := ATOM.match(self.text, self.position):
                self.advance(word.end())
            if self.peek(("(", "[", "{", "<")):
                self.brackets()
            if not (self.accept("->") or self.accept(":")):
                return self.text[start : self.end]

    def spell(self, value: Type) -> str:
        internal = value.internal
        if alias := self.names.get(internal):
            return alias
        if not isinstance(value, Parametric) or "#" in internal or "!" in internal[1:]:
            return internal
        return self.names.setdefault(internal, f"{self.prefix}{len(self.names)}")

    def op(self, definition: OpDef, start: int, generic: bool) -> None:
        self.begin()
        self.doubted.add(definition.name)
        try:
            op = read_generic(self, definition) if generic else read_custom(self, definition)
            if list(map(len, op.operands)) != list(map(len, op.operand_types)):
                raise Misshapen("needs one type for each operand")
            self.replace_op(definition, start, self.internal_form(definition, op))
        except Misshapen as reason:
            raise SyntaxFault(start, f"'{definition.name}' op {reason} [structure]") from None

    def internal_form(self, definition: OpDef, op: OpText) -> str:
        attributes = op.attributes if definition.is_simple else op.attributes | segments(definition, op, internal=True)
        if definition.defaulted:  # so that equal ops are equal to MLIR too
            attributes = without_defaults(definition, attributes, attributes)
        inputs = [[self.spell(type_) for group in op.operand_types for type_ in group]]
        outputs = [[self.spell(type_) for group in op.result_types for type_ in group]]
        return (
            f'"{definition.name}"({listed(*op.operands)}){successors_text(op)}'
            f"{regions_text(definition, op, internal=True)}"
            f"{dictionary(attributes)}:{function_type(inputs, outputs)}"
        )

    def plain_ops(self, definition: OpDef, start: int) -> bool:
        """Translate a run of ops that are written the way they print, with a match or two each in place of a parse."""
        if not self.plain_op(definition, start, self.end):
            return False
        text, tails, edits, end = self.text, self.tails, self.edits, self.end
        while line := NEXT_OP.match(text, end):
            name, operands, rest = line.groups("")
            key = name, operands.count(","), rest
            if tail := tails.get(key):
                end = line.end()
                edits.append((line.start(1), end, f'"{name}"({operands}{tail}'))
            elif name in OPS and (tail := self.plain_op(OPS[name], *line.span(1))):
                end = self.end
                if rest and end == line.end() and not self.failures:
                    tails[key] = tail
            else:
                break
        self.end, self.last = end, None
        self.shifted += [] if LINE_END.match(text, end) else [end]
        return True

    def plain_op(self, definition: OpDef, start: int, name_end: int) -> str | None:
        """Translate one, if it is plain. Returns what follows its operands."""
        if not (match := definition.plain and definition.matches(self.text, name_end)):
            return None
        operands, attributes, *texts = match.groups("")
        keys = zip(definition.classes, texts)  # noqa: B905 - the pattern has a group for each port, and strict is slow
        types, aliases = zip(*[self.plain_types.get(key) or self.first_sight(*key, start) for key in keys])  # noqa: B905
        if definition.name not in self.doubted:
            is_sound = not (definition.attributes or definition.parents or collect(definition.verify(*types)))
            (self.plain if is_sound else self.doubted).add(definition.name)
        tail = f"){attributes}:({','.join(aliases[:-1])})->{aliases[-1]}"
        self.end = match.end()
        self.edits.append((start, self.end, f'"{definition.name}"({operands}{tail}'))
        return tail

    def first_sight(self, cls: type[Type], text: str, op_start: int) -> tuple[Type, str]:
        """A type, and its alias."""
        self.position, failures = self.text.index(text, op_start), len(self.failures)
        found = (value := self.type(cls)), self.spell(value)
        if len(self.failures) == failures:
            self.plain_types[cls, text] = found
        else:
            self.doubted.update(OPS)
        return found

    @property
    def verified(self) -> set[str]:
        """The ops that are plain wherever they occur and keep their rules, which therefore need not run again."""
        return set() if "\\" in self.text else self.plain - self.doubted  # an escape could hide an op's name

    def close_region(self, terminator: str, offset: int) -> None:
        if self.last is None or self.last.name != terminator:
            definition = OPS[terminator]
            empty = OpText([], [() for _ in definition.operands.ports], [], {})
            self.replace(offset, offset, self.internal_form(definition, empty))

    def replace(self, start: int, end: int, text: str) -> None:
        """Pad `text` so that what follows stays on its line, and in its column if there is room."""
        missing = self.text.count("\n", start, end)
        if missing:
            text = text.replace("\n", " ") + "\n" * missing + " " * (end - self.text.rindex("\n", start, end) - 1)
        elif len(text) <= end - start:
            text = text.ljust(end - start)
        elif not LINE_END.match(self.text, end):
            self.shifted.append(end)
        self.edits.append((start, end, text))

    @cached_property
    def starts(self) -> list[int]:
        """Where each edit begins in the translated text."""
        growth = accumulate((len(text) - (end - start) for start, end, text in self.edits), initial=0)
        return [edit[0] + grown for edit, grown in zip(self.edits, growth, strict=False)]

    def original(self, offset: int) -> int:
        """The user's offset for one in the translated text."""
        i = bisect_right(self.starts, offset) - 1
        if i < 0:
            return offset
        start, end, text = self.edits[i]
        inside = offset - self.starts[i]
        if inside >= len(text):
            return end + inside - len(text)
        token = re.match(r"[%#!]?[\w$.]+", text[inside : inside + 80]) if inside else None
        found = re.compile(re.escape(token[0]) + r"(?![\w$.])").search(self.text, start, end) if token else None
        if found:
            return found.start()
        if start == end == 0 and (alias := text.rfind("!_", 0, inside + 2)) >= 0:
            return self.first_use(text[alias : text.index("=", alias)])
        return start

    def first_use(self, alias: str) -> int:
        pattern = re.compile(re.escape(alias) + r"\b")
        return next((start for start, end, text in self.edits if end and pattern.search(text)), 0)

    def broken_rules(self) -> list[tuple[int, str, Failure]]:
        return list(dict.fromkeys(self.failures))
