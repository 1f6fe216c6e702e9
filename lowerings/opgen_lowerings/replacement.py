"""Replaces single ops in place. All are matched before any is changed, so a refusal leaves the module as it was."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opgen.runtime.lowering import ops_where
from opgen.runtime.mlir import ir

Builder = Callable[[], Sequence[ir.Value]]
"""Builds what replaces an op, just before it. It cannot fail. It must take the op's operands afresh, since those
that the match saw may have been replaced and freed."""


def ops_named(module: ir.Module, prefixes: str | tuple[str, ...]) -> list[ir.OpView]:
    return [op.opview for op in ops_where(module, lambda name: name.startswith(prefixes))]


def replace_ops(
    module: ir.Module, prefixes: str | tuple[str, ...], match: Callable[[ir.OpView], Builder | None]
) -> None:
    """`match` sees the ops whose names start so. It may raise `Refusal`, or give None to keep an op."""
    for op, build in [(op, match(op)) for op in ops_named(module, prefixes)]:
        if build:
            with ir.InsertionPoint(op), op.location:
                for old, new in zip(op.operation.results, build(), strict=True):
                    old.replace_all_uses_with(new)
            op.operation.erase()
