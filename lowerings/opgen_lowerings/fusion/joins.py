"""Joins of whole kernels, for a target that wants them: two products in a row, and kernels that walk memory alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.attention import first_product, sweep_axes
from opgen_lowerings.fusion.axes import refined, stride
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes
from opgen_lowerings.fusion.kernels import Kernel, Plan
from opgen_lowerings.fusion.rewrite import relaxed
from opgen_lowerings.fusion.tensors import LARGEST

FARTHEST_SIBLING = 16


def chain(first: Kernel, second: Kernel) -> Kernel | None:
    """One kernel, if an operand of `second` holds the result of `first` with its rows kept."""
    [store] = first.stores
    for gemm in (refined(second), refined(second.transposed())):
        score, others = gemm.operands["a"], [gemm.operands["b"], *(own.value for own in gemm.stores)]
        found = first_product(gemm, score, {store.buffer: first})
        if found and store.buffer not in (node.attr for node in loads(others)):
            q, k, score, depth = found
            operands = {"q": q, "k": k, "v": gemm.operands["b"], "score": relaxed([score])[0]}
            return Kernel("chain", sweep_axes(gemm, depth), gemm.stores, operands)
    return None


def with_chains(plan: Plan, pays: Callable[[Kernel], bool]) -> Plan:
    """A product whose only reader is another product moves into that, wherever the target finds that it `pays`."""
    readers = Counter(buffer for kernel in plan.kernels for buffer in kernel.reads)
    kernels: dict[Kernel, None] = {}
    products: dict[Buffer, Kernel] = {}
    for kernel in plan.kernels:
        for buffer in kernel.reads if kernel.kind == "gemm" else ():
            if buffer in products and readers[buffer] == 1:
                if (joined := chain(products[buffer], kernel)) and pays(joined):
                    del kernels[products[buffer]]
                    kernel = joined
                    break
        kernels[kernel] = None
        if kernel.kind == "gemm" and len(kernel.stores) == 1:
            products[kernel.stores[0].buffer] = kernel
    return replace(plan, kernels=tuple(kernels))


def walks(kernel: Kernel) -> set[Expr]:
    """The offsets of the loads that vary along every axis."""
    return {x.args[0] for x in loads(kernel.roots) if all(x.vars & set(axis) for axis in kernel.axes.values())}


def innermost(kernel: Kernel) -> set[Expr]:
    """The variables along which its stores of whole rows run through memory."""
    variables = kernel.axes.get("columns", kernel.axes["rows"])
    return {v for store in kernel.stores for v in variables if stride(store.offset, v) == 1}


def sibling(first: Kernel, second: Kernel) -> Kernel | None:
    """`first` with the stores of `second`, if they go through memory in one order."""
    if first.kind != second.kind or any(first.extent(name) != second.extent(name) for name in first.axes):
        return None
    position = {v: x for name, own in second.axes.items() for v, x in index.spread(first.counter(name), own).items()}
    moved = second.substituted(position, **first.axes)
    merged = replace(first, stores=first.stores + moved.stores)
    if any(store.keeps_maximum for store in merged.stores) or sum(1 for _ in nodes(merged.roots)) > 3 * LARGEST:
        return None
    return merged if walks(first) & walks(moved) and innermost(first) == innermost(moved) else None


def with_siblings(plan: Plan) -> Plan:
    """Maps or reductions that do not depend on each other become one, which loads what they share once."""
    kernels: list[Kernel] = []
    for kernel in plan.kernels:
        merged, reads = None, set(kernel.reads)
        for i in range(len(kernels))[: -FARTHEST_SIBLING - 1 : -1] if kernel.kind in ("map", "reduce") else ():
            if any(store.buffer in reads for store in kernels[i].stores):
                break
            if merged := sibling(kernels[i], kernel):
                kernels[i] = merged
                break
        if not merged:
            kernels.append(kernel)
    return replace(plan, kernels=tuple(kernels))
