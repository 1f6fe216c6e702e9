"""Renders a template to a Python module, and works out the module's imports from the names that it uses."""

from __future__ import annotations

import builtins
import symtable
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2

from opgen.rules.checks import escaped, string_body
from opgen.runtime.values import AffineMap, Elements, Parametric, Symbol, Type, Typed

RUNTIME = {
    "collections.abc": "Iterator Sequence",
    "functools": "cached_property partial",
    "typing": "Any ClassVar Protocol Self TypeVar runtime_checkable",
    "opgen.runtime.patterns": "Fold Maker Pattern Rewrite",
    "opgen.runtime": "enums kinds",
    "opgen.runtime.availability": "Availability Extension Row Table Target",
    "opgen.runtime.definition": "Attribute Body DialectDef Implied OpDef OpText Port Ports Successor",
    "opgen.runtime.functions": "all_equal broadcast combines distinct hook is_static present"
    " row_major show span stretches with_shape"
    " compatible_shapes element_of mapped_element metered prod segmented with_element",
    "opgen.runtime.text.generic": "NO_BLOCKS Misshapen dictionary function_type listed properties spaced struct_text",
    "opgen.runtime.text.reader": "Reader",
    "opgen.runtime.values": "AffineMap Container Elements Failure Ints MemRef Parametric Region Tensor Type Vector"
    " Block ComplexType FunctionType ScalableVector Symbol TupleType Typed UnrankedMemRef UnrankedTensor"
    " native_type with_name",
}
WITH_MLIR = {"opgen.runtime.lowering": "Lowering Math", "opgen.runtime.mlir": "ir", "opgen.runtime.views": "View"}


def literal(value: object) -> str:
    """Python for the value of an attribute, or for a tuple or named tuple of such."""
    if isinstance(value, Elements):
        return f"kinds.ELEMENTS.unspell({literal(value.source)})"
    if isinstance(value, Parametric):
        return f"{type(value).__name__}({', '.join(literal(getattr(value, name)) for name in value.PARAMETERS)})"
    if isinstance(value, Type | AffineMap | Typed | Symbol):
        return f"{'native_type' if isinstance(value, Type) else type(value).__name__}({literal(str(value))})"
    if isinstance(value, float) and value - value != 0:
        return f'float("{value}")'
    if isinstance(value, tuple):
        items = ", ".join(map(literal, value))
        return f"({items}{',' * (len(value) == 1)})" if type(value) is tuple else f"{type(value).__name__}({items})"
    return f'"{escaped(value)}"' if isinstance(value, str) else repr(value)


@cache
def environment() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    found.filters |= {"string": string_body, "python": literal}
    return found


def render(template: str, **context: Any) -> str:
    return environment().get_template(template).render(**context)


def free_names(code: str) -> set[str]:
    """The names that a module reads and does not define."""
    top = symtable.symtable(code, "<generated>", "exec")
    tables, names = top.get_children(), set(top.get_identifiers())
    defined = {table.get_name() for table in tables}  # each lookup would go through them all
    defined |= {name for name in names - defined if top.lookup(name).is_assigned()}
    while tables:
        table = tables.pop()
        names |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        tables += table.get_children()
    return names - defined


def import_lines(module: str, names: set[str]) -> str:
    ordered = sorted(names, key=lambda name: (not name.isupper(), not name[0].isupper(), name.lower()))
    line = f"from {module} import {', '.join(ordered)}\n"
    return (
        line
        if len(line) <= 121
        else f"from {module} import (\n{''.join(f'    {name},{chr(10)}' for name in ordered)})\n"
    )


def module(template: str, summary: str, siblings: Mapping[str, set[str]], **context: Any) -> str:
    """`siblings` gives the names that each other module of the package offers."""
    body = render(template, **context).strip()
    used = free_names(body) | set(context.get("exports", ()))
    own = set().union(*siblings.values())
    offers = {name: set(offered.split()) - own for name, offered in (RUNTIME | WITH_MLIR).items()}
    offers |= {f".{name}": offered for name, offered in siblings.items()}
    sections = ["", "", ""]
    for name, offered in sorted(offers.items()):
        if needed := used & offered:
            sections[2 if name[0] == "." else name.startswith("opgen")] += import_lines(name, needed)
    head = [render("header.py.j2", summary=summary), *(section for section in sections if section)]
    gap = "\n" * (2 if body.startswith(("def ", "class ")) else 1)
    return "\n".join(head) + (f"{gap}{body}\n" if body else "")


def runtime_namespace() -> dict[str, Any]:
    """What the builtins and a module's imports would give it, for running its body at build time."""
    import_module("opgen.runtime.enums")
    return vars(builtins) | {
        name: getattr(import_module(source), name) for source, offered in RUNTIME.items() for name in offered.split()
    }
