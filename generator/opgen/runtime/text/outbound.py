"""The text that MLIR prints to the text that users read."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache
from typing import Any

from opgen.runtime.definition import OPS, OpDef, OpText
from opgen.runtime.text.custom import with_defaults, write_custom
from opgen.runtime.text.generic import Misshapen, read_generic, write_generic
from opgen.runtime.text.reader import BY_INTERNAL
from opgen.runtime.text.translator import Translator
from opgen.runtime.values import Parametric, Type

PLAIN_OP = re.compile(r'(\n *%\w+ = )?"([\w.]+)"\(([^)]*)\)((?: \{[^{}!#"]*\})?) : \((![^)]*\) -> ![^>]*)>(?![>,])')
INDENT = re.compile(" *")
AFFINE_MAP = re.compile(r"affine_map<.*?\)>")
TRAILING_LOCATION = re.compile(r" loc\(")


class Field(str):
    """Stands for a type in a format string, with its name or without."""

    @property
    def bare(self) -> str:
        return self.replace("}", ".bare}")


@cache
def tail_format(definition: OpDef) -> str:
    """What a plain op's printer writes after the attributes, with a field for each type."""
    types: list[Any] = [[Field(f"{{{i}}}")] for i in range(len(definition.classes))]
    printed = definition.print(OpText([[""]] * (len(types) - 1), types[:-1], types[-1:], {}))
    return re.sub(r"(\{\d+(?:\.bare)?\})|[{}]", lambda part: part[1] or part[0] * 2, printed[2 * len(types) - 3 :])


class Outbound(Translator):
    def __init__(self, text: str, dialects: frozenset[str], generic: bool = False, aliases: bool = True) -> None:
        super().__init__(text, dialects, internal=True)
        self.generic, self.use_aliases = generic, aliases
        self.named: dict[Type, Type] = {}
        self.spelled_as: dict[str, str] = {}
        """MLIR's spelling of each attribute that has another."""
        self.counts: Counter[str] = Counter()
        self.tails: dict[tuple[object, str], str] = {}
        """What follows the attributes of a plain op, by its printer and its types in generic form."""
        self.parent: str | None = None
        """The implicit terminator of the region that is being read."""

    def translate(self) -> str:
        self.end = 0
        self.scan()
        text = self.result()
        if not self.named:
            return text
        # Our aliases go after MLIR's own, which they may use.
        head = re.match(r"(?:[#!].*\n)*", text).end()  # type: ignore[union-attr]
        maps = {value: name for name, value in self.maps.items()}
        lines = "".join([f"{alias} = {value}\n" for value, alias in self.named.items()])
        return text[:head] + AFFINE_MAP.sub(lambda match: maps.get(match[0], match[0]), lines) + text[head:]

    def visit(self, token: str, start: int) -> None:
        if token[0] == '"':
            if (self.generic or not self.plain_ops(start)) and self.text.startswith("(", self.end):
                self.op(OPS[token[1:-1]], start)
        elif token in self.declared:
            self.position = start
            value = self.type()
            self.replace(start, self.end, value)
        elif token[-1] == "=" and self.text.startswith(" affine_map", self.end):
            self.advance(self.end)
            self.maps[token[:-1].rstrip()] = self.attribute()

    def parametric(self, cls: type[Parametric], start: int) -> Type:
        value = super().parametric(cls, start)
        if not (cls.ALIAS and self.use_aliases):
            return value
        if value not in self.named:
            stem = cls.NAME[0] + cls.ALIAS
            alias = self.named[value] = str.__new__(cls, f"{stem}{self.counts[stem] or ''}")
            vars(alias).update(vars(value), bare=str(alias), internal=value.internal)
            self.counts[stem] += 1
        return self.named[value]

    def op(self, definition: OpDef, start: int) -> None:
        implicit = self.parent == definition.name
        self.begin()
        op = read_generic(self, definition)
        if self.generic:
            text = write_generic(definition, op._replace(attributes=with_defaults(op.attributes, definition.defaulted)))
        elif (
            implicit and not op.attributes and not any(op.operands) and not TRAILING_LOCATION.match(self.text, self.end)
        ):
            start, text = self.text.rindex("\n", 0, start), ""
        else:
            try:
                spelled = {name: self.spelled_as.get(text, text) for name, text in op.attributes.items()}
                text = write_custom(definition, op._replace(spelled=spelled))
            except Misshapen:
                text = write_generic(definition, op)
        if "\n" in text:
            indent = INDENT.match(self.text, self.text.rfind("\n", 0, start) + 1)[0]  # type: ignore[index]
            text = text.replace("\n", "\n" + indent)
        self.replace_op(definition, start, text)

    def entry(self, into: dict[str, str]) -> None:
        """Give printers the declared types inside an attribute in their own syntax."""
        super().entry(into)
        name, text = into.popitem()
        into[name] = public = self.respell(text, self.end - len(text))
        if "#" in text or "!" in text:
            self.spelled_as[public] = self.resolved(text)

    def plain_ops(self, start: int) -> bool:
        """Translate a run of ops with one match each, for as long as their types have been seen before."""
        position, pieces, text, tails = start, [], self.text, self.tails
        while (match := PLAIN_OP.match(text, position)) and (definition := OPS.get(match[2])) and definition.plain:
            lead, name, operands, attributes, types = match.groups("")
            if not (tail := tails.get((definition.print, types)) or self.tail(definition, types)):
                break
            position = match.end()
            pieces.append(f"{lead}{name} {operands}{attributes}{tail}")
        if pieces:
            self.end = position
            self.edits.append((start, position, "".join(pieces)))
        return bool(pieces)

    def tail(self, definition: OpDef, text: str) -> str | None:
        types = [BY_INTERNAL.get(each + ">") for each in text.replace(") -> ", ", ").split(">, ")]
        if not all(types) or len(types) != len(definition.classes):
            return None
        return self.tails.setdefault((definition.print, text), tail_format(definition).format(*types))

    def region(self, terminator: str | None = None) -> str:
        outer, self.parent = self.parent, terminator
        text = super().region()
        self.parent = outer
        return text
