"""The text that MLIR prints to the text that users read."""

from __future__ import annotations

import re
from typing import Any

from opgen.runtime.definition import OPS, OpDef, OpText
from opgen.runtime.text.generic import read_generic, write_generic
from opgen.runtime.text.reader import BY_INTERNAL, Reader
from opgen.runtime.text.translator import Translator
from opgen.runtime.values import Parametric

PLAIN_OP = re.compile(r'(?:\n *%\w+ = )?"([\w.]+)"\(([^)]*)\)(( \{[^{}!#"]*\})? : \((![^)]*)\) -> (![^>]*)>)(?![>,])')
TRAILING_LOCATION = re.compile(r" loc\(")


class Outbound(Translator):
    def __init__(self, text: str, dialects: frozenset[str], generic: bool = False, aliases: bool = True) -> None:
        super().__init__(text, dialects, internal=True)
        self.generic, self.use_aliases = generic, aliases
        self.named: dict[Parametric, str] = {}
        self.tails: dict[tuple[object, str], str] = {}
        """What follows the operands of a plain op, by its printer and what follows them in generic form."""
        self.parent: str | None = None
        """The implicit terminator of the region that is being read."""

    def translate(self) -> str:
        self.end = 0
        self.scan()
        text = self.result()
        for value, alias in self.named.items():
            text = text.replace(value, alias)
        if not self.named:
            return text
        # Our aliases go after MLIR's own, which they may use.
        head = re.match(r"(?:[#!].*\n)*", text).end()  # type: ignore[union-attr]
        return "".join([text[:head], *(f"{alias} = {value}\n" for value, alias in self.named.items()), text[head:]])

    def visit(self, token: str, start: int) -> None:
        if token[0] == '"':
            if (self.generic or not self.plain_ops(start)) and self.text.startswith("(", self.end):
                self.op(OPS[token[1:-1]], start)
        elif token in self.declared:
            self.position = start
            value = self.type()
            self.replace(start, self.end, value)

    def parametric(self, cls: type[Parametric], start: int) -> Parametric:
        value = super().parametric(cls, start)
        if cls.ALIAS and self.use_aliases and value not in self.named:
            count = sum(isinstance(other, cls) for other in self.named)
            self.named[value] = f"{cls.NAME[0]}{cls.ALIAS}{count or ''}"
        return value

    def op(self, definition: OpDef, start: int) -> None:
        implicit = self.parent == definition.name
        self.begin(definition)
        op = read_generic(self, definition)
        if self.generic:
            text = write_generic(definition, op)
        elif (
            implicit and not op.attributes and not any(op.operands) and not TRAILING_LOCATION.match(self.text, self.end)
        ):
            start, text = self.text.rindex("\n", 0, start), ""
        else:
            text = definition.name + definition.print(op)
        self.replace_op(definition, start, text)

    def entry(self, into: dict[str, str]) -> None:
        """Give printers the declared types inside an attribute in their own syntax."""
        super().entry(into)
        name, text = into.popitem()
        into[name] = self.respell(text, self.end - len(text))

    def plain_ops(self, start: int) -> bool:
        """Translate a run of ops with one match each, for as long as their types have been seen before."""
        first = position = start
        while (match := PLAIN_OP.match(self.text, position)) and (definition := OPS.get(match[1])) and definition.plain:
            if not (tail := self.tails.get((definition.print, match[3])) or self.tail(definition, match)):
                break
            self.end = position = match.end()
            self.edits.append((match.start(1) - 1, position, f"{definition.name} {match[2]}{tail}"))
        return position != first

    def tail(self, definition: OpDef, match: re.Match[str]) -> str | None:
        types: list[Any] = [[BY_INTERNAL.get(text + ">")] for text in f"{match[5]}, {match[6]}".split(">, ")]
        if [None] in types:
            return None
        attributes: dict[str, str] = {}
        if match[4]:
            Reader(match[4], internal=True).attributes(attributes)
        printed = definition.print(OpText([[""]] * (len(types) - 1), types[:-1], types[-1:], attributes))
        return self.tails.setdefault((definition.print, match[3]), printed[2 * len(types) - 3 :])

    def region(self) -> None:
        outer, owner = self.parent, self.owner
        self.parent = owner.regions[len(self.regions)].terminator if owner else None
        super().region()
        self.parent = outer
