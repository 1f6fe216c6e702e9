"""Finds what a symbol names. MLIR's own lookup knows only its own symbol tables, and not those that a spec declares."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from opgen.runtime.decoding import decode_type
from opgen.runtime.definition import OPS, Attribute
from opgen.runtime.kinds import SYMBOL_NAME
from opgen.runtime.mlir import ir
from opgen.runtime.text.reader import STRING, Reader
from opgen.runtime.values import Symbol, Type

PART = re.compile(rf"@{STRING}|@[A-Za-z_][\w$.]*|{STRING}")
"""Of a reference. A string is matched so as to pass over it."""


class Entry(NamedTuple):
    op: str
    type: Type


KNOWN: ContextVar[dict[ir.Operation, dict[str, Entry]] | None] = ContextVar("symbols", default=None)
"""The tables that one run of the verifier has seen, which keeps it linear."""


def is_table(op: ir.Operation) -> bool:
    return op.name in ("builtin.module", "gpu.module") or (op.name in OPS and "symbol_table" in OPS[op.name].native)


def symbols_in(table: ir.Operation) -> Iterator[tuple[str, ir.Operation]]:
    for view in (op for region in table.regions for block in region.blocks for op in block.operations):
        if isinstance(name := view.attributes.get("sym_name"), ir.StringAttr):
            yield name.value, view.operation


def locate(user: ir.Operation, symbol: str) -> tuple[ir.Operation | None, str]:
    """The table that should hold `symbol`, and its name there."""
    *outer, name = (SYMBOL_NAME.read(Reader(part)) for part in PART.findall(symbol))
    table = user.parent
    while table is not None and not is_table(table):
        table = table.parent
    for step in outer:
        table = None if table is None else dict(symbols_in(table)).get(step)
    return table, name


def lookup(user: ir.Operation | ir.OpView, symbol: str) -> ir.OpView | None:
    """The op that `symbol`, such as `@f`, names in the nearest symbol table around `user`."""
    table, name = locate(user.operation, symbol)
    return None if table is None else next((op.opview for key, op in symbols_in(table) if key == name), None)


def entry_of(op: ir.Operation) -> Entry:
    types = (op.attributes.get(name) for name in ("function_type", "type"))
    return Entry(op.name, next((decode_type(t.value) for t in types if isinstance(t, ir.TypeAttr)), Symbol.type))


def resolved(user: ir.Operation, declared: Attribute, symbol: Symbol) -> Symbol:
    """`symbol` with its type. Raises ValueError if it names nothing, or the wrong thing."""
    table, name = locate(user, symbol)
    known = KNOWN.get()
    known = {} if known is None else known
    if table is not None and name not in known.get(table, ()):
        known[table] = {key: entry_of(op) for key, op in symbols_in(table)}
    if not (entry := known.get(table, {}).get(name)):
        raise ValueError(f"'{declared.name}' names {symbol}, which is not defined")
    if declared.refers_to and entry.op not in declared.refers_to:
        raise ValueError(
            f"'{declared.name}' must name a {' or '.join(declared.refers_to)}, but {symbol} is a {entry.op}"
        )
    found = Symbol(symbol)
    found.type = entry.type
    return found


def check_table(table: ir.Operation) -> None:
    seen: set[str] = set()
    for name, _ in symbols_in(table):
        if name in seen:
            raise ValueError(f"defines {SYMBOL_NAME.show(name)} twice")
        seen.add(name)


def remove_unused(module: ir.Module) -> bool:
    """Delete the private symbols of declared dialects that nothing else leads to. Says whether there were any.

    Names are compared without their tables, which can only keep more.
    """
    used: set[str] = set()
    private: dict[str, list[ir.Operation]] = {}
    pending = [module.operation]
    while pending:
        op = pending.pop()
        for attribute in (str(op.attributes[name]) for name in op.attributes):
            for name in (SYMBOL_NAME.read(Reader(part)) for part in PART.findall(attribute) if part[0] == "@"):
                used.add(name)
                pending += private.pop(name, ())
        for inner in (view.operation for region in op.regions for block in region.blocks for view in block.operations):
            name, visibility = (
                getattr(inner.attributes.get(key), "value", "") for key in ("sym_name", "sym_visibility")
            )
            if inner.name in OPS and visibility == "private" and name and name not in used and not len(inner.results):
                private.setdefault(name, []).append(inner)
            else:
                pending.append(inner)
    for op in (op for ops in private.values() for op in ops):
        op.erase()
    return bool(private)
