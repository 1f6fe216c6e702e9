"""Creates native ops by name, at the current insertion point.

The bindings' own op classes are not used: importing them takes longer than converting a typical function.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from opgen.runtime.decoding import encode_type
from opgen.runtime.mlir import ir
from opgen.runtime.values import Tensor


@lru_cache(maxsize=4096)
def parsed(text: str, context: ir.Context) -> ir.Attribute:
    return ir.Attribute.parse(text, context)


def create(
    name: str, operands: Sequence[ir.Value], results: Sequence[str | ir.Type], regions: int = 0, /, **attributes: Any
) -> ir.Operation:
    """An attribute is given as MLIR's text, or as itself."""
    encoded = {
        key: parsed(value, ir.Context.current) if isinstance(value, str) else value for key, value in attributes.items()
    }
    return ir.Operation.create(name, list(map(encode_type, results)), list(operands), encoded, regions=regions)


def value(name: str, operands: Sequence[ir.Value], result: str | ir.Type, /, **attributes: Any) -> ir.Value:
    return create(name, operands, [result], **attributes).result


def array(items: Sequence[int], element: str = "i64") -> str:
    return f"array<{element}: {', '.join(map(str, items))}>" if items else f"array<{element}>"


def tensor(shape: Sequence[int], element: str) -> Tensor:
    return Tensor(tuple(shape), element)


def block_of(op: ir.Operation, arguments: Sequence[str | ir.Type]) -> ir.Block:
    types = list(map(encode_type, arguments))
    return ir.Block.create_at_start(op.regions[0], types, [op.location] * len(types))


def producer(value: ir.Value, *names: str) -> Any:
    """The op that gives `value`, if it has one of these names."""
    return value.owner if not isinstance(value.owner, ir.Block) and value.owner.operation.name in names else None
