"""Which ops each target still lacks. The project's lowerings are read as text: a build never imports or edits them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opgen.emit.skeletons import head, method_name
from opgen.spec.model import Dialect, Op, camel


class Class(NamedTuple):
    file: str
    imports: dict[str, str]
    """The full name of each name that its file imports."""
    node: ast.ClassDef

    def bases(self) -> list[str]:
        """As full as the file's imports make them."""
        names = (ast.unparse(base.value if isinstance(base, ast.Subscript) else base) for base in self.node.bases)
        return [self.imports.get(first, first) + dot + rest for first, dot, rest in (n.partition(".") for n in names)]

    def members(self) -> set[str]:
        names = {node.name for node in self.node.body if isinstance(node, ast.FunctionDef)}
        targets = (target for node in self.node.body if isinstance(node, ast.Assign) for target in node.targets)
        return names | {target.id for target in targets if isinstance(target, ast.Name)}


class Coverage(NamedTuple):
    dialect: Dialect
    target: str
    home: Class | None
    """A class that lowers to the target, if there is one yet."""
    ops: list[Op]
    """Those that it needs a method for."""
    missing: list[Op]

    def stub(self, op: Op) -> str:
        subscripts = [base for base in self.home.node.bases if isinstance(base, ast.Subscript)] if self.home else []
        value = ast.unparse(subscripts[-1].slice) if subscripts else "ir.Value"
        return f"    {head(op, value)}\n        raise self.missing(op)\n"


def classes_in(root: Path) -> list[Class]:
    found = []
    for path in sorted(root.glob("lowerings/**/*.py")):
        with suppress(SyntaxError, ValueError):  # it is being edited, and Python will say so
            text = path.read_bytes()
            nodes = ast.parse(text).body if b"class " in text else []
            imports = {
                alias.asname or alias.name: f"{node.module}.{alias.name}"
                for node in nodes
                if isinstance(node, ast.ImportFrom)
                for alias in node.names
            }
            file = path.relative_to(root).as_posix()
            found += [Class(file, imports, node) for node in nodes if isinstance(node, ast.ClassDef)]
    return found


def ancestry(cls: Class, classes: list[Class], seen: tuple[Class, ...] = ()) -> Iterator[Class]:
    yield cls
    for module, _, name in (base.rpartition(".") for base in cls.bases()):
        home = module.replace(".", "/")
        for other in classes:
            is_there = other.file.endswith((f"{home}.py", f"{home}/__init__.py")) if module else other.file == cls.file
            if other.node.name == name and is_there and other not in (*seen, cls):
                yield from ancestry(other, classes, (*seen, cls))


def coverage(dialect: Dialect, classes: list[Class]) -> Iterator[Coverage]:
    lines = [list(ancestry(cls, classes)) for cls in classes]
    for target in dialect.targets:
        skeleton = f"opgen_dialects.{dialect.name}.lowering.{camel(target)}Skeleton"
        family = [cls for line in lines if any(skeleton in cls.bases() for cls in line) for cls in line]
        members = set().union(*(cls.members() for cls in family))
        converts = any("opgen.runtime.conversion.Conversion" in cls.bases() for cls in family)
        ops = [op for op in dialect.ops if converts or "terminator" not in op.native]
        missing = [op for op in ops if method_name(op) not in members and not (op.compute and "elementwise" in members)]
        yield Coverage(dialect, target, next((cls for cls in family if skeleton in cls.bases()), None), ops, missing)
