"""The scan that both directions of translation share: find our ops and types, and replace them in place."""

from __future__ import annotations

import re
from functools import lru_cache

from opgen.runtime.definition import OPS, OpDef
from opgen.runtime.text.reader import OPEN_STRING, REGION, Reader, SyntaxFault

Edit = tuple[int, int, str]


@lru_cache
def landmarks(dialects: frozenset[str], in_region: bool) -> re.Pattern[str]:
    """Every alternative starts with a literal, which lets the regex engine skip ahead quickly."""
    ours = "|".join(map(re.escape, sorted(dialects))) or "(?!)"
    ops = [rf"{re.escape(name)}\.(?<![\w$.%@^-]{re.escape(name)}\.)[\w$.]+" for name in sorted(dialects)]
    others = [
        OPEN_STRING,
        r"//[^\n]*",
        rf"!(?:{ours})[.<][\w$.]+",
        rf"#(?:{ours})[.<][\w$.]+",
        r"loc\((?<![\w$.%@^#!-]loc\()",
    ]
    aliases = [r"![\w$-]+\s*=", r"#[\w$-]+\s*="]
    return re.compile("|".join([*ops, *others, *aliases, *([r"\{", r"\}"] if in_region else [])]))


class Translator(Reader):
    def __init__(self, text: str, dialects: frozenset[str], internal: bool) -> None:
        super().__init__(text, internal)
        self.dialects = dialects
        self.edits: list[Edit] = []
        self.regions: list[tuple[int, int]] = []
        """The spans of the regions of the op that is being read."""
        self.last: OpDef | None = None
        """The latest of our ops in the region that is being read."""

    def visit(self, token: str, start: int) -> None:
        """Translate what starts with `token`, and leave `end` after it."""
        raise NotImplementedError

    def close_region(self, terminator: str, offset: int) -> None:
        """Called at the closing brace of a region that has an implicit terminator."""

    def scan(self, in_region: bool = False) -> None:
        search, text, depth = landmarks(self.dialects, in_region).search, self.text, 0
        while match := search(text, self.end):
            start, self.end = match.span()
            first = text[start]
            if first == "{":
                depth += 1
            elif first == "}":
                depth -= 1
                if depth == 0:
                    return
            elif first != "/" and (first != '"' or (self.end - start < 200 and match[0][1:-1] in OPS)):
                self.visit(match[0], start)
        if in_region:
            raise SyntaxFault(self.position, "a region is never closed")

    def region(self, terminator: str | None = None) -> str:
        if not self.peek("{"):
            self.fail("'{'")
        regions, start = self.regions, self.position
        self.descend()
        self.end, self.last = start, None
        self.scan(in_region=True)
        self.depth -= 1
        if terminator:
            self.close_region(terminator, self.end - 1)
        self.regions = [*regions, (start, self.end)]
        self.advance(self.end)
        return REGION

    def begin(self) -> None:
        self.regions = []
        self.advance(self.end)

    def replace(self, start: int, end: int, text: str) -> None:
        self.edits.append((start, end, text))

    def replace_op(self, definition: OpDef, start: int, text: str) -> None:
        """Put `text` in place of the op just read, around its regions."""
        self.last = definition
        bounds = [start, *(offset for span in self.regions for offset in span), self.end]
        pieces = text.split(REGION) if self.regions else [text]
        for i, piece in enumerate(pieces):
            self.replace(bounds[2 * i], bounds[2 * i + 1], piece)

    def result(self) -> str:
        self.edits.sort()
        pieces: list[str] = []
        done, text = 0, self.text
        for start, end, replacement in self.edits:
            pieces += (text[done:start], replacement)
            done = end
        return "".join([*pieces, text[done:]])
