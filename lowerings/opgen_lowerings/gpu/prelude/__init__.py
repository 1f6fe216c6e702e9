"""Source that emitted modules carry with them, as far as they use it. It may import only torch, triton and the
standard library. Its statements are copied as text."""

from __future__ import annotations

import ast
import builtins
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opgen_lowerings.gpu.architectures import Architecture

FILES = ("../../fusion/placement.py", "launching.py", "host.py", "tuning.py", "device.py")


class Statement(NamedTuple):
    text: str
    defines: frozenset[str]
    uses: frozenset[str]


def defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.ImportFrom(module=str(module)) if module.startswith("opgen_lowerings."):
            return []
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name for alias in node.names]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
    return []


@cache
def statements() -> list[Statement]:
    found = []
    for file in FILES:
        source = (Path(__file__).parent / file).read_text("utf-8")
        lines = re.sub(r"  # type: ignore\S*", "", source).splitlines()
        for node in ast.parse(source).body:
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            uses = frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
            found.append(Statement("\n".join(lines[first - 1 : node.end_lineno]), frozenset(defined_by(node)), uses))
    return found


@cache
def reserved_names() -> set[str]:
    """Those that the prelude defines, and the builtins that a module needs."""
    needed = {name for statement in statements() for name in statement.uses} | {"globals"}
    return {name for statement in statements() for name in statement.defines} | (needed & set(dir(builtins)))


def merged(imports: list[str]) -> list[str]:
    """In order, with one line for each module."""
    names: dict[str, set[str]] = {}
    for text in imports:
        if text.startswith("from "):
            module, _, taken = text.partition(" import ")
            names.setdefault(module, set()).update(taken.split(", "))
    whole = sorted(text for text in imports if text.startswith("import "))
    return whole + [f"{module} import {', '.join(sorted(names[module]))}" for module in sorted(names)]


def prelude_for(code: str, architecture: Architecture) -> str:
    needed: set[Statement] = set()
    names = set(re.findall(r'"[^"\n]*"|(?<![\w.])(\w+)', code))  # strings are passed over: constants are long ones
    while fresh := {statement for statement in statements() if statement.defines & names} - needed:
        needed, names = needed | fresh, {name for statement in fresh for name in statement.uses}
    texts = list(dict.fromkeys(statement.text for statement in statements() if statement in needed))
    imports = [text for text in texts if text.startswith(("import ", "from "))]
    rest = "\n\n\n".join(text for text in texts if text not in imports)
    portable = rest if architecture.is_nvidia else rest.replace("(not INTERPRETED.value)", "(False)")
    return "\n".join(merged(imports)) + "\n\n" + portable
