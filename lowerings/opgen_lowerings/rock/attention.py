"""`--migraphx-attention-to-rock`: rock.attention between bridging ops, with its body in linalg."""

from __future__ import annotations

from math import prod
from typing import Any, TypeAlias

from opgen.runtime.decoding import decode_type
from opgen.runtime.mlir import ir
from opgen_dialects import migraphx, rock
from opgen_lowerings.builder import block_of, tensor
from opgen_lowerings.conversion import Bridges, check_types
from opgen_lowerings.linalg.export import ExportAlgebra
from opgen_lowerings.linalg.ops import MigraphxToLinalg
from opgen_lowerings.linalg.tensors import reshape
from opgen_lowerings.replacement import Builder, ops_named, replace_ops
from opgen_lowerings.rock.building import destination, tuned
from opgen_lowerings.shapes import element_of, shape_of, signless

Value: TypeAlias = ir.Value


def logical(x: Value) -> Value:
    type_: Any = decode_type(x.type)
    return Bridges().enter(x, type_)


def grouped(shape: tuple[int, ...], kept: int) -> list[int]:
    """With all but the last `kept` dimensions as one."""
    return [prod(shape[: len(shape) - kept]), *shape[len(shape) - kept :]]


def flattened(x: Value | None, kept: int) -> Any:
    return None if x is None else reshape(logical(x), grouped(shape_of(x), kept))


def captured(block: ir.Block) -> list[Value]:
    """The values that a body uses from outside it."""
    own = {*block.arguments, *(result for op in block.operations for result in op.results)}
    return list(dict.fromkeys(x for op in block.operations for x in op.operands if x not in own))


def rock_attention(op: migraphx.AttentionOp) -> list[Value]:
    body, outer = op.preSoftmaxBody.blocks[0], captured(op.preSoftmaxBody.blocks[0])
    extras = list(map(logical, [*op.preSoftmaxElemWiseInputs, *outer]))
    heads = [shape_of(x)[1] if len(shape_of(x)) == 4 else 1 for x in (op.queries, op.keys)]
    new = rock.AttentionOp.build(
        flattened(op.queries, 2), flattened(op.keys, 2), flattened(op.values, 2), extras,
        flattened(op.currentSeqLen, 0), flattened(op.prefixOffset, 0),
        destination(grouped(op.result_type.shape, 2), op.result_type.element),
        None if op.lse is None else destination(grouped(shape_of(op.lse), 1), element_of(op.lse)),
        numHeadsQ=heads[0], numHeadsKV=heads[1], splitKV=op.splitKV or 1, slidingWindowSize=op.slidingWindowSize,
        softmaxType=op.softmaxType or op.result_type.element, causal="causal" in op.features,
        result=True, lseOut=op.lse is not None,
    )  # fmt: skip
    tuned(new, op)
    if len(body.arguments):
        shape = shape_of(body.arguments[0])
        scores = tensor(grouped(shape, 2), signless(element_of(body.arguments[0])))
        block, lowering = (
            block_of(new.operation, [scores, *(x.type for x in extras)]),
            MigraphxToLinalg(ExportAlgebra()),
        )
        first, *others = block.arguments
        count = len(body.arguments) - 1
        lowering.values |= zip(outer, others[count:], strict=True)
        with ir.InsertionPoint(block):
            [yielded] = lowering.lower_block(body, [reshape(first, shape), *others[:count]])
            rock.YieldOp.build(reshape(yielded, scores.shape))
    types: list[Any] = [decode_type(result.type) for result in op.results]
    return [Bridges().leave(reshape(x, t.shape), t, op) for x, t in zip(new.results, types, strict=True)]


def is_kernel(function: ir.OpView) -> bool:
    return "rock.kernel" in function.attributes or "kernel" in function.attributes


def migraphx_attention_to_rock(module: ir.Module) -> None:
    """If some functions are marked as kernels, the others are the host's, and are left alone."""
    has_kernels = any(map(is_kernel, ops_named(module, "func.func")))

    def match(op: migraphx.AttentionOp) -> Builder | None:
        scope = op.operation.parent
        while scope.name not in ("func.func", "builtin.module"):
            scope = scope.parent
        if has_kernels and not is_kernel(scope):
            return None
        for inner in (op, *op.preSoftmaxBody.blocks[0].operations):
            check_types(inner, [x.type for x in (*inner.operands, *inner.results)])
        return lambda: rock_attention(op)

    replace_ops(module, "migraphx.attention", match)
