"""Moves each consumer into the kernel that produces its operand, where that does no work twice."""

from __future__ import annotations

from dataclasses import replace
from math import inf

from opgen.execution.layout import Signature
from opgen.runtime.mlir import ir
from opgen_lowerings.conversion import Bridges, convert_function
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.attention import WIDEST_HEAD, recognise
from opgen_lowerings.fusion.axes import refined
from opgen_lowerings.fusion.expr import Buffer, Expr, loads, nodes
from opgen_lowerings.fusion.kernels import Kernel, Plan, Store
from opgen_lowerings.fusion.reader import Reader
from opgen_lowerings.fusion.rewrite import relaxed
from opgen_lowerings.fusion.scalars import load
from opgen_lowerings.fusion.tensors import LARGEST, computes
from opgen_lowerings.linalg.anchors import RockAnchors
from opgen_lowerings.linalg.ops import ToLinalg

LONGEST_LONE_ROW = 1 << 15
FEW_ROWS = 64
"""A few very long rows are not worth finishing in the kernel that reduces them, as that has one worker for each."""


def absorbed(producer: Kernel, consumer: Kernel) -> Kernel | None:
    """`producer` with the stores of `consumer`, if that reads each of its values once, or once for each column."""
    consumer = refined(consumer)
    made = {store.buffer: store for store in producer.stores}
    reads = [node for node in loads(consumer.roots) if node.attr in made]
    offset, source = reads[0].args[0], made[reads[0].attr]
    if any(node.args != (offset,) or made[node.attr].offset is not source.offset for node in reads):
        return None
    position = index.inverse(offset, source.buffer.size, source.offset)
    if position is None or offset.vars & set(consumer.axes.get("columns", ())):
        return None
    rest = [variable for axis in consumer.axes.values() for variable in axis if variable not in position]
    if rest:
        columns = producer.axes.get("columns", ())
        if index.volume(rest) != index.volume(columns) or source.offset.vars & set(columns):
            return None
        if consumer.kind == "reduce" and rest != list(consumer.axes["columns"]):
            return None
        if producer.extent("rows") < FEW_ROWS and index.volume(columns) > LONGEST_LONE_ROW:
            return None
        position = {**position, **index.spread(producer.counter("columns"), rest)}
    moved = consumer.substituted({**position, **{node: made[node.attr].value for node in reads}})
    merged = replace(producer, stores=producer.stores + moved.stores)
    return merged if sum(1 for _ in nodes(merged.roots)) <= 3 * LARGEST else None


class Fuser:
    def __init__(self, builder: Reader, widest_head: int) -> None:
        self.builder, self.widest_head = builder, widest_head
        self.kernels: list[Kernel] = []
        self.positions: dict[Buffer, int] = {}
        """Of the last kernel that writes each buffer."""
        self.producers: dict[Buffer, Kernel] = {}
        self.stored: dict[Expr, Expr] = {}
        """Operands that are in memory, with their loads. Several products may share one."""

    def place(self, kernel: Kernel, position: int) -> None:
        self.kernels[position : position + 1] = [kernel]
        self.positions |= {store.buffer: max(position, self.positions.get(store.buffer, 0)) for store in kernel.stores}
        self.producers |= {store.buffer: self.kernels[self.positions[store.buffer]] for store in kernel.stores}

    def add(self, kernel: Kernel) -> None:
        latest = max((self.positions[buffer] for buffer in kernel.reads if buffer in self.positions), default=None)
        if latest is not None and kernel.kind == "gemm":
            kernel = recognise(kernel, self.producers, self.widest_head) or self.with_stored_operands(kernel)
        elif latest is not None and kernel.kind in ("map", "reduce") and not kernel.stores[0].keeps_maximum:
            producer = self.kernels[latest]
            if producer.kind != "map" and (merged := absorbed(producer, kernel)):
                return self.place(merged, latest)
        return self.place(kernel, len(self.kernels))

    def with_stored_operands(self, gemm: Kernel) -> Kernel:
        """A product reads each operand many times, so work that can end an earlier anchor goes there."""
        operands: dict[str, Expr] = {}
        for name, value in gemm.operands.items():
            anchors = [self.producers[x.attr].kind != "map" for x in loads([value]) if x.attr in self.producers]
            if any(anchors) and computes(value) and value not in self.stored:
                order = ("batch", "m", "k") if name == "a" else ("batch", "k", "n")
                rows = tuple(variable for axis in order for variable in gemm.axes[axis] if variable in value.vars)
                buffer = self.builder.buffer(value.type, index.volume(rows))
                self.add(Kernel("map", {"rows": rows}, (Store(buffer, index.together(rows), value),)))
                self.stored[value] = load(buffer, index.together(rows))
            operands[name] = self.stored.get(value, value)
        return replace(gemm, operands=operands)


def live(kernels: list[Kernel]) -> list[Kernel]:
    """Without the stores that nothing reads, and the kernels that are then left with none."""
    kept = []
    needed: set[Buffer] = set()
    for kernel in reversed(kernels):
        stores = tuple(store for store in kernel.stores if store.buffer.role == "result" or store.buffer in needed)
        if stores or kernel.kind == "check":
            kept.append(replace(kernel, stores=stores).rewritten(relaxed))
            needed -= {store.buffer for store in stores if not store.keeps_maximum}
            needed |= set(kept[-1].reads)
    return kept[::-1]


def plan(function: ir.OpView, signature: Signature, widest_head: int = WIDEST_HEAD, longest_patch: float = inf) -> Plan:
    """The target's limits are on the heads of fused attention, and on the updates that a scatter applies to a line."""
    scratch, reader = ir.Module.create(), Reader(longest_patch)
    with ir.InsertionPoint(scratch.body):
        lowered = convert_function(function, ToLinalg(RockAnchors()), Bridges())
    unfused, fuser = reader.read(lowered, signature), Fuser(reader, widest_head)
    for kernel in unfused.kernels:
        fuser.add(kernel)
    return replace(unfused, kernels=tuple(live(fuser.kernels)))
