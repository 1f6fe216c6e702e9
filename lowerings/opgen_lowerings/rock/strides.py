"""`--rock-expand-strides-lowering`: rock.expand_strides on memrefs as a copy into a view of its output."""

from __future__ import annotations

from opgen.runtime.functions import is_static
from opgen.runtime.mlir import ir
from opgen.runtime.module import Refusal
from opgen.runtime.values import AffineMap, Ints
from opgen_dialects import rock
from opgen_lowerings.builder import create
from opgen_lowerings.linalg.tensors import dimensions
from opgen_lowerings.replacement import Builder, replace_ops
from opgen_lowerings.shapes import shape_of


def corner(upper: Ints, lower: Ints) -> rock.TransformMap:
    axes, loops = tuple(range(len(upper))), ", ".join(dimensions(len(upper)))
    ranges, names = tuple(end for n in upper for end in (0, n)), [f"dim{i}" for i in axes]
    part = rock.Transform("Slice", ranges, tuple(f"{name}_part" for name in names), axes, tuple(names), axes)
    return rock.TransformMap(AffineMap(f"({loops}) -> ({loops})"), (part,), upper, lower)


def copy(op: rock.ExpandStridesOp) -> Builder:
    upper, lower = shape_of(op.input), shape_of(op.output)
    if not (isinstance(op.input.type, ir.MemRefType) and isinstance(op.output.type, ir.MemRefType)):
        raise Refusal(op, "can be lowered only on memrefs; bufferize it first")
    if not is_static(upper + lower):
        raise Refusal(op, "can be lowered only with static lengths")

    def build() -> list[ir.Value]:
        create("memref.copy", [op.input, rock.TransformOp.build(op.output, transform=corner(upper, lower)).output], [])
        return []

    return build


def rock_expand_strides_lowering(module: ir.Module) -> None:
    replace_ops(module, "rock.expand_strides", copy)
