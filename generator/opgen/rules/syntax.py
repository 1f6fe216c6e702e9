"""Parses the expressions of a spec, which are a subset of Python, and locates faults in them."""

from __future__ import annotations

import ast
import keyword
import re
import warnings

from opgen.runtime.diagnostics import Error
from opgen.spec.source import Text

LONGEST = 2000
DEEPEST = 40
LONGEST_EXPANSION = 100_000
"""Of an expression with its lets and its loops over listed items written out."""
RESERVED = frozenset(
    """len min max abs sum prod all any zip enumerate sorted reversed tuple isinstance span distinct all_equal present
    is_static row_major stretches combines broadcast show hook kinds math operands self cls op loc ip reader text
    partial ir int str float bool type list super Type Ints Failure Iterator Op Region Elements Container Tensor
    MemRef Vector name results attributes regions location context parent operation opview successors verify print walk
    erase clone attached block internal bare failures read DEFINITION with_shape require_valid element_of with_element
    mapped_element compatible_shapes segmented build enums struct_text with_name native_type property classmethod
    cached_property DEFINITIONS OPERATION_NAME NAME PARAMETERS ALIAS BRACKETED op_operands get_asm has_trait
    move_after move_before detach_from_parent is_before_in_block build_generic metered""".split()
) | frozenset(dir(str))
"""Names that generated code uses, or that op and type classes already have."""


def identifier(name: str) -> str:
    """The Python name of something in a spec."""
    name = name.replace(".", "_")
    return f"{name}_" if keyword.iskeyword(name) or name in RESERVED else name


def spelling(name: str) -> str:
    """How an expression writes a name: as it is, unless that is a Python keyword."""
    return f"{name}_" if keyword.iskeyword(name) else name


def checked_name(name: Text, dots: bool = False) -> Text:
    word = r"[A-Za-z][A-Za-z0-9_]*"
    if not re.fullmatch(rf"{word}(\.{word})*" if dots else word, name):
        raise name.fault(f"'{name}' is not a name", "a name is a letter followed by letters, digits and underscores")
    return name


def names_in(text: Text) -> set[str]:
    """The names that an expression reads, but for the variables of its own loops."""
    nodes = list(ast.walk(Parsed(text).root))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    return {node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)}


class Parsed:
    """The part of `text` from `start` to `end`, as a tree."""

    def __init__(self, text: Text, start: int = 0, end: int | None = None) -> None:
        self.text, self.start = text, start
        self.flat = re.sub(r"\s", " ", text[start:end])
        if len(self.flat) > LONGEST:
            raise text.fault(f"an expression may have at most {LONGEST} characters", "name its parts with `let`")
        if stray := re.search(r"[^ -~]|#", self.flat):
            raise text.fault(f"an expression cannot hold {stray[0]!r}", index=start + stray.start(), width=1)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.root = ast.parse(f"({self.flat})", mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as fault:
            index = start + max(0, min((getattr(fault, "offset", 0) or 0) - 2, len(self.flat) - 1))
            raise text.fault("cannot read this expression", index=index, width=1) from None
        level: list[ast.AST] = [self.root]
        for _ in range(DEEPEST):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise text.fault(f"an expression may nest at most {DEEPEST} deep", "name its parts with `let`")

    def fault(self, node: ast.expr | ast.keyword, message: str, hint: str | None = None) -> Error:
        index = max(0, node.col_offset - 1)
        return self.text.fault(message, hint, self.start + index, (node.end_col_offset or 0) - node.col_offset)
