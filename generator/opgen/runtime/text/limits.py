"""Refuses IR that would overflow the stack of MLIR's parser, which recurses without a limit, that would stall it, or
that the bindings cannot hold."""

from __future__ import annotations

import re

from opgen.runtime.text.reader import DEEPEST, OPEN_STRING, SIGIL_NAME, SyntaxFault

LONGEST_MAP = 10_000
MOST_ALIAS_USES, LONGEST_ALIAS_CHAIN = 100_000, 1000
GAP = r"(?:\s|//[^\n]*+)*+"
STRINGS, COMMENTS = re.compile(OPEN_STRING.encode()), re.compile(rb"//[^\n]*")
PARENTHESES = bytes.maketrans(b"[{<]}>", b"((()))"), bytes(set(range(256)) - set(b"([{<)]}>"))
MARK = re.compile(rf"{OPEN_STRING}|//[^\n]*|->|<=| >= |(affine_(?:map|set)\s*<)|([(\[{{<])|([)\]}}>])")
LONG_MAP = re.compile(rf"affine_(?:map|set)\s*<(?:[^>]|(?<=-)>|>=){{{LONGEST_MAP}}}+")
ODD_ARRAY = re.compile(
    rf"array(?<![\w$.%@^#!-]array){GAP}<{GAP}(?!(?:i(?:1|8|16|32|64)|f32|f64)\b)[a-z!][\w$.]*{GAP}[:>]"
)
ODD_ARRAY_IN_CODE = re.compile(rf"{OPEN_STRING}|//[^\n]*|({ODD_ARRAY.pattern})")
ALIAS_USE = re.compile(rf"{OPEN_STRING}|//[^\n]*|({SIGIL_NAME})")


def may_be_deep(text: str) -> bool:
    """A few passes at the speed of C, so that the walk of `check_nesting` is seldom needed."""
    code = COMMENTS.sub(b"", STRINGS.sub(b"", text.encode(errors="replace"))).replace(b"->", b"  ")
    if b"affine_set" in code:
        code = code.replace(b" >= ", b"").replace(b"<=", b"")
    left = code.translate(*PARENTHESES)
    for depth in range(DEEPEST):
        if left == (left := left.replace(b"()", b"")):
            return depth + left.count(b"(") > DEEPEST
    return True


def check_nesting(text: str) -> None:
    if not (may_be_deep(text) or LONG_MAP.search(text)):
        return
    depth = 0
    for mark in MARK.finditer(text):
        if mark[1] and LONG_MAP.match(text, mark.start()):
            raise SyntaxFault(mark.start(), f"an affine map or set may have at most {LONGEST_MAP} characters")
        depth += {None: 0, 1: 1, 2: 1, 3: -1}[mark.lastindex]
        if depth > DEEPEST:
            raise SyntaxFault(mark.start(), f"brackets nest more than {DEEPEST} deep")


def check_arrays(text: str) -> None:
    """The bindings raise, or abort, on meeting a dense array for which they have no class."""
    for match in ODD_ARRAY_IN_CODE.finditer(text) if ODD_ARRAY.search(text) else ():
        if match[1]:
            raise SyntaxFault(match.start(), "a dense array may hold only i1, i8, i16, i32, i64, f32 or f64")


class Expansions:
    """What each alias would come to if it were written out. Forty lines can stand for a terabyte."""

    def __init__(self) -> None:
        self.sizes: dict[str, tuple[int, int]] = {}
        """How many uses of other aliases, and how long a chain of them."""

    def add(self, name: str, definition: str, offset: int) -> None:
        used = [self.sizes.get(other, (0, 0)) for other in ALIAS_USE.findall(definition) if other]
        uses, chain = sum(1 + size[0] for size in used), max((1 + size[1] for size in used), default=0)
        if uses > MOST_ALIAS_USES:
            raise SyntaxFault(offset, f"'{name}' expands to more than {MOST_ALIAS_USES} uses of other aliases")
        if chain > LONGEST_ALIAS_CHAIN:
            raise SyntaxFault(offset, f"'{name}' ends a chain of more than {LONGEST_ALIAS_CHAIN} aliases")
        self.sizes[name] = uses, chain
