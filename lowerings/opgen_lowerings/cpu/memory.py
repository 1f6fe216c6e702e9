"""Loads and stores of vectors.

Where the lanes' addresses differ by constants, whole runs of memory are moved and shuffled. That covers contiguous,
reversed, strided, repeated and interleaved access alike. Any other access is a gather or a scatter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import SHORT_PERIOD, lane_of, lane_values, parted, power_below
from opgen_lowerings.cpu.values import Values, element_of, type_of, vector
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import Buffer, Expr, size_in_bytes
from opgen_lowerings.fusion.kernels import Store
from opgen_lowerings.fusion.numerics import op
from opgen_lowerings.fusion.scalars import TRUE, clamp, guard_of, less, load, make

LINE = 64
ZEROS = Buffer("zeros", "i64", 256, "zeros")
"""What is read in place of memory where a guard is false. It is as long as any vector."""


def in_memory(type_: str) -> str:
    return "i8" if type_ == "i1" else type_


def stored(place: Expr, value: Expr) -> Store:
    """A store to where a load reads."""
    return Store(place.attr, place.args[0], value)


def viewed(buffer: Buffer, type_: str) -> Buffer:
    return replace(buffer, type=type_, size=buffer.size * size_in_bytes(buffer.type) // size_in_bytes(type_))


def runs(places: Sequence[int], gap: int) -> Iterator[range]:
    """Ranges that cover `places` and stay between those that are `gap` or less apart. They may overlap."""
    if list(places) == list(range(places[0], places[0] + len(places))):
        yield range(places[0], places[0] + len(places))
        return
    ordered = sorted(set(places))
    cuts = [i for i, place in enumerate(ordered) if i == 0 or place - ordered[i - 1] > gap]
    for start, stop in zip(cuts, [*cuts[1:], len(ordered)], strict=True):
        first, end = ordered[start], ordered[stop - 1] + 1
        size = power_below(min(end - first, len(places)))
        yield from (range(min(at, end - size), min(at + size, end)) for at in range(first, end, size))


class Memory(Values):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.used: dict[str, Buffer] = {}

    def pointer(self, buffer: Buffer, offset: Expr, guard: Expr = TRUE) -> str:
        self.used.setdefault(buffer.name, buffer)
        element = vector(in_memory(buffer.type), 1)
        name = self.op(
            f"llvm.getelementptr %{buffer.name}[{self.value(offset)}] : (!llvm.ptr, i64) -> !llvm.ptr, {element}"
        )
        if guard is TRUE:
            return name
        return self.op(
            f"llvm.select {self.value(guard)}, {name}, {self.pointer(ZEROS, index.number(0))} : i1, !llvm.ptr"
        )

    def pointers(self, buffer: Buffer, offset: Expr, width: int) -> tuple[str, str]:
        """One for each lane, and their type."""
        (common, varying), type_ = parted(offset), f"vector<{width}x!llvm.ptr>"
        indices = f"{self.pointer(buffer, common)}[{self.operand(varying, width)}]"
        types = f"(!llvm.ptr, {vector(element_of(varying), width)}) -> {type_}, {vector(in_memory(buffer.type), 1)}"
        return self.op(f"llvm.getelementptr {indices} : {types}"), type_

    def read(self, buffer: Buffer, offset: Expr, count: int, guard: Expr = TRUE) -> str:
        pointer, type_ = self.pointer(buffer, offset, guard), vector(in_memory(buffer.type), count)
        return self.op(f"llvm.load {pointer} {{alignment = 1}} : !llvm.ptr -> {type_}")

    def put(self, buffer: Buffer, offset: Expr, count: int, name: str) -> None:
        pointer, type_ = self.pointer(buffer, offset), vector(in_memory(buffer.type), count)
        self.lines.append(f"llvm.store {name}, {pointer} {{alignment = 1}} : {type_}, !llvm.ptr")
        self.passing = {}

    def is_leaf(self, node: Expr) -> bool:
        return node.op in ("load", "nibble") or super().is_leaf(node)

    def node(self, node: Expr) -> str:
        if node.op == "nibble":
            return self.nibbles(*node.args)
        if node.op != "load":
            return super().node(node)
        width = lane_of(node).extent
        name = self.loaded(node.attr, node.args[0], guard_of(node), width)
        return self.resized(name, in_memory(node.type), node.type, width)

    def loaded(self, buffer: Buffer, offset: Expr, guard: Expr, width: int) -> str:
        if width == 1:
            return self.read(buffer, offset, 1, guard)
        common, varying = parted(offset)
        places = lane_values(varying) if varying.vars else (0,) * width
        if places and lane_of(guard).extent == 1:
            return self.assembled(buffer, common, places, guard)
        type_, mask, masks = vector(in_memory(buffer.type), width), self.operand(guard, width), vector("i1", width)
        zero = self.number(0, in_memory(buffer.type), width)

        def masked(intrinsic: str, pointer: str, pointer_type: str, mask: str) -> str:
            types = f"({pointer_type}, {masks}, {type_}) -> {type_}"
            return self.op(f"llvm.intr.masked.{intrinsic} {pointer}, {mask}, {zero} {{alignment = 1 : i32}} : {types}")

        def gathered() -> str:
            """Without a masked instruction, LLVM would branch at each lane."""
            (pointers, own), is_masked = (
                self.pointers(buffer, offset, width),
                guard is TRUE or "avx512" in self.host.features,
            )
            if not is_masked:
                zeros = self.pointers(ZEROS, index.number(0), width)[0]
                pointers = self.op(f"llvm.select {mask}, {pointers}, {zeros} : {masks}, {own}")
            return masked("gather", pointers, own, mask if is_masked else self.operand(TRUE, width))

        if not places:
            return gathered()
        masks_loads = ("avx2" if size_in_bytes(buffer.type) >= 4 else "avx512") in self.host.features
        if masks_loads and places == tuple(range(width)):
            return masked("load", self.pointer(buffer, common), "!llvm.ptr", mask)
        result, whole = self.fresh(), self.op(f"vector.reduction <and>, {mask} : {masks} into i1")
        passing = self.passing
        with self.block(f"{result} = scf.if {whole} -> {type_}", "else"):
            self.lines.append(f"scf.yield {self.assembled(buffer, common, places, TRUE)} : {type_}")
        with self.block(""):
            self.lines.append(f"scf.yield {gathered()} : {type_}")
        self.passing = passing  # nothing was stored, and `value` needs all of a node's operands at once
        return result

    def assembled(self, buffer: Buffer, common: Expr, places: Sequence[int], guard: Expr) -> str:
        element, width, result = in_memory(buffer.type), len(places), ""
        type_ = vector(element, width)
        for run in runs(places, SHORT_PERIOD):
            part = self.read(buffer, index.add(common, run.start), len(run), guard)
            if len(run) == 1:
                part = self.op(f"vector.broadcast {part} : {vector(element, 1)} to {type_}")
            elif tuple(run) != tuple(places):
                picks = [run.index(place) if place in run else -1 for place in places]
                part = self.shuffle(part, part, picks, vector(element, len(run)))
            picks = [i + width * (place in run) for i, place in enumerate(places)]
            result = self.shuffle(result, part, picks, type_) if result else part
        return result

    def nibbles(self, byte: Expr, shift: Expr) -> str:
        """Eight lanes take their halves of consecutive bytes from one 32-bit word."""
        width = lane_of(byte, shift).extent
        if byte.op == "load" and width % 8 == 0 and lane_of(guard_of(byte)).extent == 1:
            common, varying = parted(byte.args[0])
            expected = tuple(i // 2 for i in range(width)), (0, 4) * (width // 2)
            if (lane_values(varying), lane_values(shift)) == expected:
                pointer, own = self.pointer(byte.attr, common, guard_of(byte)), f"vector<{width // 8}xi32>"
                words = self.op(f"llvm.load {pointer} {{alignment = 1}} : !llvm.ptr -> {own}")
                spread = self.shuffle(words, words, [i // 8 for i in range(width)], own)
                shifts = self.number([i % 8 * 4 for i in range(width)], "i32", width)
                return self.op(f"arith.shrui {spread}, {shifts} : {vector('i32', width)}")
        return self.value(op("shrui", make("extui", "i32", byte), make("index_cast", "i32", shift)))

    def write(self, stores: Iterable[Store]) -> None:
        """All the values are computed before any is stored."""
        pending = []
        for buffer, offset, value, keeps_maximum in stores:
            value = op("maxsi", value, load(buffer, offset)) if keeps_maximum else value
            value = make("extui", "i8", value) if value.type == "i1" else value
            pending.append((buffer, offset, self.operand(value, lane_of(offset).extent)))
        for buffer, offset, name in pending:
            self.store(buffer, offset, name)

    def store(self, buffer: Buffer, offset: Expr, name: str) -> None:
        (common, varying), width = parted(offset), lane_of(offset).extent
        type_ = vector(in_memory(buffer.type), width)
        if width == 1:
            self.put(buffer, offset, 1, name)
        elif places := lane_values(varying):
            for run in runs(places, 1):
                picks = [places.index(place) for place in run]
                if len(run) == 1:
                    part = self.op(
                        f"vector.extract {name}[{picks[0]}] : {vector(in_memory(buffer.type), 1)} from {type_}"
                    )
                else:
                    part = name if tuple(run) == places else self.shuffle(name, name, picks, type_)
                self.put(buffer, index.add(common, run.start), len(run), part)
        else:
            (pointers, own), mask = self.pointers(buffer, offset, width), self.number(1, "i1", width)
            types = f"{type_}, {vector('i1', width)} into {own}"
            self.lines.append(f"llvm.intr.masked.scatter {name}, {pointers}, {mask} {{alignment = 1 : i32}} : {types}")
            self.passing = {}

    def misalignment(self, buffer: Buffer, offset: Expr) -> Expr:
        """How many elements an address is past the start of its line."""
        address = self.held(self.op(f"llvm.ptrtoint {self.pointer(buffer, offset)} : !llvm.ptr to i64"), "i64")
        size = size_in_bytes(buffer.type)
        return clamp(op("divui", op("andi", address, LINE - 1), size), 0, LINE // size - 1)

    def stream(self, store: Store) -> None:
        """Write whole lines past the caches, without reading them first, unless they turn out to be misaligned.
        The atomic operations that end a kernel or take the GIL make such stores visible to other threads."""
        buffer, start, width = store.buffer, parted(store.offset)[0], lane_of(store.offset).extent
        operands = f"{self.operand(store.value, width)}, {self.pointer(buffer, start)}"
        types, is_aligned = f"{vector(buffer.type, width)}, !llvm.ptr", less(self.misalignment(buffer, start), 1)
        with self.block(f"scf.if {self.value(is_aligned)}", "else"):
            self.lines.append(f"llvm.store {operands} {{alignment = {LINE}, nontemporal}} : {types}")
        with self.block(""):  # volatile, or LLVM would merge the two
            self.lines.append(f"llvm.store volatile {operands} {{alignment = 1}} : {types}")

    def prefetch(self, loaded: Expr) -> None:
        """The lines that a load would read, unless they are gathered. One whose guard never holds has become a 0."""
        if loaded.op != "load":
            return
        common, varying = parted(loaded.args[0])
        each, places = LINE // size_in_bytes(loaded.type), lane_values(varying) or (0,) * (not varying.vars)
        for line in dict.fromkeys(place // each for place in places):
            pointer = self.pointer(loaded.attr, index.add(common, line * each))
            options = "<{rw = 0 : i32, hint = 3 : i32, cache = 1 : i32}>"
            self.lines.append(f'"llvm.intr.prefetch"({pointer}) {options} : (!llvm.ptr) -> ()')

    def transpose(self, square: Buffer, start: int, side: int) -> None:
        """In place. Rows are interleaved within 128 bits, where shuffles are cheapest, and then swap whole blocks."""
        rows = [self.read(square, index.number(start + i * side), side) for i in range(side)]
        type_, group = vector(in_memory(square.type), side), min(side, 16 // size_in_bytes(square.type))
        for _ in range(group.bit_length() - 1):
            pairs = [(i - i % group + i % group // 2, i % 2 * group // 2) for i in range(side)]
            zipped = [j - j % group + j % group // 2 + j % 2 * side for j in range(side)]
            rows = [
                self.shuffle(rows[i], rows[i + group // 2], [pick + half for pick in zipped], type_)
                for i, half in pairs
            ]
        for bit in (group << i for i in range((side // group).bit_length() - 1)):
            rows = [
                self.shuffle(
                    rows[i & ~bit],
                    rows[i | bit],
                    [j & ~bit | i & bit | side * bool(j & bit) for j in range(side)],
                    type_,
                )
                for i in range(side)
            ]
        for i, row in enumerate(rows):
            self.put(square, index.number(start + i * side), side, row)

    def across_lanes(self, function: str, x: Expr) -> Expr:
        """The lanes of a vector, combined by halves."""
        while (width := lane_of(x).extent) > 1:
            name, half, type_ = self.value(x), width // 2, type_of(x)
            if half == 1:
                parts = [self.op(f"vector.extract {name}[{i}] : {vector(x.type, 1)} from {type_}") for i in (0, 1)]
            else:
                parts = [self.shuffle(name, name, range(start, start + half), type_) for start in (0, half)]
            x = make(function, x.type, *(self.held(part, x.type, index.var("lane", half)) for part in parts))
        return self.computed(x)
