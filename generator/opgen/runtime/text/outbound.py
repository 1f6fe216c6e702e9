"""The text that MLIR prints to the text that users read."""

from __future__ import annotations

import re

from opgen.runtime.definition import OPS, OpDef, OpText
from opgen.runtime.text.generic import read_generic, write_generic
from opgen.runtime.text.reader import BY_INTERNAL, Reader
from opgen.runtime.text.translator import Translator
from opgen.runtime.values import Parametric

PLAIN_OP = re.compile(r'\(([^()]*)\)(?: \{([^{}!#"]*)\})? : \((![^()]*>)\) -> (![^<>()]*<[^<>]*>)')
TRAILING_LOCATION = re.compile(r" loc\(")


class Outbound(Translator):
    def __init__(self, text: str, dialects: frozenset[str], generic: bool = False, aliases: bool = True) -> None:
        super().__init__(text, dialects, internal=True)
        self.generic, self.use_aliases = generic, aliases
        self.named: dict[Parametric, str] = {}
        self.dictionaries: dict[str, dict[str, str]] = {"": {}}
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
            if self.text.startswith("(", self.end):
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
        if definition.plain and not self.generic and (op := self.plain_op(definition)):
            self.edits.append((start, self.end, definition.name + definition.print(op)))
            return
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

    def plain_op(self, definition: OpDef) -> OpText | None:
        """Read an op with one match, if its types have been seen before."""
        if not (match := PLAIN_OP.match(self.text, self.end)):
            return None
        operands, entries, inputs, output = match.groups("")
        try:
            types = [[BY_INTERNAL[text + ">"]] for text in inputs[:-1].split(">, ")]
            results = [[BY_INTERNAL[output]]]
        except KeyError:
            return None
        if (attributes := self.dictionaries.get(entries)) is None:
            Reader(f"{{{entries}}}", internal=True).attributes(attributes := self.dictionaries.setdefault(entries, {}))
        self.end = match.end()
        return OpText([[name] for name in operands.split(", ")], types, results, attributes)  # type: ignore[arg-type]

    def region(self) -> None:
        outer, owner = self.parent, self.owner
        self.parent = owner.regions[len(self.regions)].terminator if owner else None
        super().region()
        self.parent = outer
