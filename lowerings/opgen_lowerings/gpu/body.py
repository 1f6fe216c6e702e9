"""Writes the text of one Triton kernel: expressions over tiles, and the loads and stores of blocks."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.expr import INDEX, Buffer, Expr, nodes, size_in_bytes
from opgen_lowerings.fusion.kernels import Kernel, Store
from opgen_lowerings.fusion.numerics import expand_small_floats, without_fp8
from opgen_lowerings.fusion.rewrite import stepped, substitute
from opgen_lowerings.fusion.scalars import TRUE, both, const, guard_of, select
from opgen_lowerings.gpu import descriptors, spelling
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.descriptors import Descriptor
from opgen_lowerings.gpu.shortcuts import decoded_narrow, in_words, with_shortcuts
from opgen_lowerings.gpu.spelling import FP8, dtype, grouped
from opgen_lowerings.gpu.tiling import Placement, placed

LONGEST_INLINE = 56
BOTH = frozenset((0, 1))


def is_wide(x: Expr) -> bool:
    return x.low < -(2**31) or x.high >= 2**31


class Body:
    """Blocks have two dimensions. What varies along only one is computed as a vector, since Triton then loads each
    of its elements once, and is given the other dimension where it meets the rest."""

    def __init__(self, kernel: Kernel, architecture: Architecture) -> None:
        self.architecture = architecture
        self.lines: list[str] = []
        self.depth = 1
        self.names: ChainMap[Expr, str] = ChainMap()
        self.counts: Counter[str] = Counter()
        self.directions: dict[Expr, frozenset[int]] = {}
        """The dimensions that each value varies along."""
        self.is_flat = False
        """Whether blocks have only their second dimension."""
        self.parameters: dict[Buffer | Descriptor, str] = {}
        self.special: dict[Expr, Callable[[], str]] = {}
        """Nodes that the kernel writes in a way of its own."""
        self.exact: set[Expr] = set()
        widest = max(
            (size_in_bytes(store.buffer.type) for store in kernel.stores if "f" in store.buffer.type), default=4
        )
        self.precision = "short" if widest == 2 else "full"
        self.summary = ""
        self.programs = 1
        self.read_in_words: set[Buffer] = set()
        self.options: dict[str, int] = {}

    def line(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + text for text in lines]

    def fresh(self, stem: str) -> str:
        self.counts[stem] += 1
        return stem + str(self.counts[stem]) * (self.counts[stem] > 1 or len(stem) == 1)

    def assign(self, stem: str, text: str) -> str:
        if text.isidentifier():
            return text
        self.line(f"{(name := self.fresh(stem))} = {text}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self.depth, self.names = self.depth + 1, self.names.new_child()
        yield
        self.depth, self.names = self.depth - 1, self.names.parents

    def scalar(self, name: str, extent: int, text: str | None = None) -> Expr:
        """A variable for the kernel's own `name`, which is first assigned `text` if that is given."""
        if text and extent > 1:
            self.line(f"{name} = {text}")
        self.names[variable := index.var(f"={name}", extent)] = name if extent > 1 else "0"
        return variable

    def program(self, *counts: int) -> list[Expr]:
        """Launch a program for each of a grid of tiles. Returns this program's place in it."""
        self.programs = index.volume(index.var("", count) for count in counts)
        return index.unflatten(self.scalar("program", self.programs, "tl.program_id(0)"), counts)

    def lane(self, stem: str, block: int, dimension: int) -> Expr:
        if block == 1:
            return index.number(0)
        lane = self.scalar(self.assign(stem, f"tl.arange(0, {block})"), block)
        self.directions[lane] = frozenset([dimension])
        return lane

    def along(self, root: Expr) -> frozenset[int]:
        for node in nodes([root], self.directions):
            is_block = (node.op == "hole" and not self.is_flat) or node in self.special
            self.directions[node] = (
                BOTH if is_block else frozenset().union(*(self.directions[arg] for arg in node.args))
            )
        return self.directions[root]

    @contextmanager
    def loop(self, stem: str, count: int, limits: str = "") -> Iterator[Expr]:
        if count == 1 and not limits:
            yield index.number(0)
            return
        name = self.fresh(stem)
        with self.block(f"for {name} in {limits or f'range({count})'}"):
            yield self.scalar(name, count)

    def fill(self, name: str, type_: str, text: str) -> None:
        """Give a hole its value."""
        self.names[Expr("hole", type_, (), name)] = text

    def prepared(self, roots: Iterable[Expr], placements: Sequence[Placement]) -> list[Expr]:
        return self.lowered(placed(roots, placements))

    def lowered(self, roots: Iterable[Expr]) -> list[Expr]:
        roots = expand_small_floats(with_shortcuts(roots))
        self.exact |= stepped(roots)
        self.options |= spelling.options_for(roots, self.exact, self.architecture.is_nvidia)
        return roots

    def value(self, root: Expr, within: frozenset[int] = BOTH) -> str:
        """The text of a value, to be combined with others that vary along `within`."""
        for node in [node for node in nodes([root], self.names) if node.op == "hole" or node in self.special]:
            self.names[node] = (
                self.special[node]() if node in self.special else self.names[Expr("hole", node.type, (), node.attr)]
            )
        for node in nodes([root], self.names):
            text = self.node(node, [self.widened(arg, self.along(node)) for arg in node.args])
            is_short = len(text) <= LONGEST_INLINE and not node.op.startswith("load")
            stem = "i" if node.type == INDEX else "p" if node.type == "i1" else "x"
            self.names[node] = text if is_short or node.op == "const" else self.assign(stem, text)
        return self.widened(root, within)

    def widened(self, node: Expr, within: frozenset[int]) -> str:
        text, own = self.names[node], self.along(node)
        if node.type == "i1" and within and not own:
            return f"truth({text})"
        is_short = len(own) == 1 < len(within) and not self.is_flat
        return f"{grouped(text)}[{'None, :' if 1 in own else ':, None'}]" if is_short else text

    def hoist(self, roots: Iterable[Expr]) -> None:
        """Ahead of a loop: do the loads that do not depend on it. Triton moves the arithmetic itself."""
        for node in list(nodes(roots, self.names)):
            if (
                node.op == "load"
                and all(v in self.names for v in node.vars)
                and not any(n.op == "hole" for n in nodes([node]))
            ):
                self.value(node)

    def pointer(
        self, buffer: Buffer, offset: Expr, guard: Expr = TRUE, words: bool = False, within: frozenset[int] = BOTH
    ) -> str:
        name = self.parameters.setdefault(buffer, buffer.name) + ".to(tl.pointer_type(tl.int32))" * words
        self.read_in_words |= {buffer} if words else set()
        address = name if offset is index.number(0) else f"{name} + {grouped(self.value(offset, within))}"
        if self.along(guard) - self.along(offset):
            address += f" + 0 * {grouped(self.value(guard, within))}.to(tl.int32)"
        return address

    def node(self, node: Expr, args: list[str]) -> str:
        match node.op:
            case "const":
                return spelling.constant(node)
            case "affine":
                return self.affine(node, args)
            case "div" | "mod":
                return f"{grouped(args[0])} {'//' if node.op == 'div' else '%'} {node.attr}"
            case "clamp":
                wide = f"{grouped(args[0])}.to(tl.int64)" if is_wide(node) else args[0]
                return f"tl.minimum(tl.maximum({wide}, {node.low}), {node.high})" + ".to(tl.int32)" * (
                    node.args[0].type != "i32" and not is_wide(node)
                )
            case "nonneg":
                terms, constant = index.terms_of(node.args[0])
                if max(terms.values()) < 0:
                    total = index.linear((atom, -scale) for atom, scale in terms.items())
                    return f"{self.value(total, self.along(node))} < {constant + 1}"
                return f"{self.value(index.add(node.args[0], -constant), self.along(node))} >= {-constant}"
            case "index_cast":
                return f"tl.cast({args[0]}, {dtype(node.type)})"
            case "load" | "load_word":
                address = self.pointer(
                    node.attr, node.args[0], guard_of(node), node.op == "load_word", self.along(node)
                )
                return f"tl.load({address}{f', {args[1]}, 0' if len(args) > 1 else ''})" + " != 0" * (node.type == "i1")
        return spelling.spelled(node, args, "exact" if node in self.exact else self.precision)

    def affine(self, node: Expr, args: list[str]) -> str:
        """A sum that may pass 32 bits starts in 64, and so does any term that may."""
        text = ""
        for atom, arg, scale in zip(node.args, args, node.attr[0], strict=True):
            reach = abs(scale) * max(-atom.low, atom.high)
            widens = not is_wide(atom) and (reach >= 2**31 or (is_wide(node) and not text))
            term = f"tl.cast({arg}, tl.int64)" if widens else grouped(arg)
            text += f" {'-' if scale < 0 else '+'} {term}{f' * {abs(scale)}' * (abs(scale) != 1)}"
        constant = node.attr[1]
        if not text or text[1] == "-":
            return f"{constant}{text}"
        return text[3:] + f" {'-' if constant < 0 else '+'} {abs(constant)}" * bool(constant)

    def descriptor(
        self, buffer: Buffer, offset: Expr, guard: Expr, placements: Sequence[Placement]
    ) -> Descriptor | None:
        tilings = [placement.tiling for placement in placements[-2:]]
        return descriptors.describe(buffer, offset, guard, tilings) if self.architecture.has_tma else None

    def box(self, descriptor: Descriptor, placements: Sequence[Placement]) -> tuple[str, str]:
        """The descriptor's name, and the coordinates of the tile."""
        name = self.parameters.get(descriptor) or self.parameters.setdefault(
            descriptor, self.fresh(f"{descriptor.buffer.name}_tiles")
        )
        origin = {variable: start for placement in placements for variable, start in placement.origin.items()}
        coordinates = substitute([dimension.coordinate for dimension in descriptor.dimensions], origin)
        return name, f"[{', '.join(map(self.value, coordinates))}]"

    def block_of(self, value: Expr, placements: Sequence[Placement]) -> str:
        """A value with the whole shape of the last two placements."""
        sides = placements[-1 if self.is_flat else -2 :]
        text, shape = self.value(value), tuple(placement.tiling.block for placement in sides)
        is_whole = all(placement.lane in value.vars for placement in sides)
        return text if is_whole else f"tl.broadcast_to({text}, {shape})"

    def factor(self, value: Expr, placements: Sequence[Placement], summed: Placement, fast: bool) -> str:
        """An operand of a product, with zeros in the lanes of `summed` that are outside its axis."""
        fp8 = value.type if value.type in FP8 else ""
        value = without_fp8(value)
        if (
            fast
            and value.op == "load"
            and (found := self.descriptor(value.attr, value.args[0], guard_of(value), placements))
        ):
            # A padded coordinate goes on past the end of its variable, where a sum needs zeros.
            if summed.inside is TRUE or all(
                any(d.coordinate is v for d in found.dimensions)
                for v, b in zip(summed.tiling.variables, summed.tiling.blocks, strict=True)
                if b > 1
            ):
                name, at = self.box(found._replace(type=fp8), placements)
                shape = [placement.tiling.block for placement in placements[-2:]][:: -1 if found.transposed else 1]
                return (
                    f"{name}.load({at})" + f".reshape({shape})" * (len(found.dimensions) > 2) + ".T" * found.transposed
                )
        [tile] = placed([value], placements)
        if (narrow := decoded_narrow(tile)) is not tile:
            [tile] = in_words([narrow], summed)
        [tile] = self.lowered([tile])
        text = self.block_of(select(summed.inside, tile, const(0, tile.type)), placements)
        return f"as_fp8({text}, {int(fp8 == 'f8E5M2')})" if fp8 else text

    def store(
        self,
        store: Store,
        placements: Sequence[Placement],
        fast: bool = False,
        only: Expr = TRUE,
        words: bool = False,
    ) -> None:
        """`only` masks the store further. With `fast`, it goes by descriptor if it can. With `words`, loads that
        move little along the last placement load whole words."""
        roots = placed([store.offset, store.value], placements)
        offset, value = self.lowered(in_words(roots, placements[-1], only_varied=True) if words else roots)
        found = self.descriptor(store.buffer, store.offset, TRUE, placements) if fast else None
        if found and found.dimensions[-1].extent * size_in_bytes(store.buffer.type) % descriptors.ALIGNMENT == 0:
            block = grouped(self.block_of(value, placements)) + ".T" * found.transposed
            name, at = self.box(found, placements)
            shape = [dimension.block for dimension in found.dimensions]
            return self.line(f"{name}.store({at}, {block}{f'.reshape({shape})' * (len(shape) > 2)})")
        mask = both(only, *(placement.inside for placement in placements))
        within = self.along(offset) | self.along(mask) | self.along(value)
        text = self.value(value, within) if value.type != "i1" else f"{grouped(self.value(value, within))}.to(tl.int8)"
        address = self.pointer(store.buffer, offset, mask, within=within)
        if within - self.along(offset) and (store.keeps_maximum or not self.along(offset)):
            address = f"tl.broadcast({address}, {text})[0]"
        arguments = [address, text, *[self.value(mask, within)] * (mask is not TRUE)]
        call = 'tl.atomic_max({}, sem="relaxed")' if store.keeps_maximum else "tl.store({})"
        return self.line(call.format(", ".join(arguments)))

    def dot(self, a: str, b: str, total: str, type_: str, in_parts: bool = False) -> str:
        """`in_parts` multiplies f32 on the matrix unit."""
        if type_ == "f32" and not in_parts:
            return f'tl.dot({a}, {b}, {total}, input_precision="ieee")'
        function = "tl.dot" if type_ == "f16" else "dot_fp8" if type_ in FP8 else f"dot_{type_}"
        return f"{function}({a}, {b}, {total})"
