"""Flash attention: a block of queries sweeps the keys with an online softmax, so the scores never leave the cache.

The lanes are queries. Keys and values are then only broadcast, from where they lie, and the softmax never combines
lanes. With fewer queries than lanes, as in a decoding step, the lanes run along the keys and values instead, which are
decoded in registers. Masks that bound the key's position become the limits of the sweep.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

from opgen_lowerings.cpu.folds import fold, fold_along
from opgen_lowerings.cpu.functions import compared, fma
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import at, lane, power_below, slope
from opgen_lowerings.cpu.memory import stored
from opgen_lowerings.cpu.order import data_loads, is_dense, offsets, plain, runs_along
from opgen_lowerings.cpu.products import Tile, as_f32, multiply_all, tabulated, tile_along, tiles_across
from opgen_lowerings.cpu.stage import Stage, threads_for
from opgen_lowerings.cpu.sweeps import sweep
from opgen_lowerings.cpu.tiling import Tiles, balanced, later, limited, parts_of
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.attention import limits
from opgen_lowerings.fusion.axes import joined
from opgen_lowerings.fusion.expr import Expr, loads, nodes
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Axis, Kernel, axis
from opgen_lowerings.fusion.numerics import choose, op
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import TRUE, both, clamp, const, hole, less, make, select
from opgen_lowerings.fusion.splitting import folded, split_attention

KEYS, MOST_QUERIES, WIDEST_PANEL = 96, 256, 64
"""In a block. The keys divide into any register tile and any vector."""
FEW_KEYS = 16
"""In a block of a decoding step, which is prefetched while the one before it is in use."""
FEW_QUERIES = 64
SUMS = hole("sums", "f32")


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    """Integer queries and keys are multiplied in f32, which holds the sums of any head exactly."""
    score = kernel.operands["score"]
    sums = {x: SUMS if x.type == "f32" else make("fptosi", x.type, SUMS) for x in nodes([score]) if x.op == "hole"}
    operands = {name: as_f32(kernel.operands[name], False) for name in "qkv"}
    kernel = plain(kernel.with_operands(**operands, score=substitute([score], sums)[0]))
    if kernel.extent("m") < FEW_QUERIES:  # heads that share their keys become more queries
        cached = kernel.operands["k"].vars | kernel.operands["v"].vars
        shared = tuple(v for v in kernel.axes["batch"] if v not in cached)
        batch = tuple(v for v in kernel.axes["batch"] if v in cached)
        kernel = replace(kernel, axes=kernel.axes | {"batch": batch, "m": shared + kernel.axes["m"]})
    for name in ("m", "n", "keys", "depth"):
        kernel = joined(kernel, name, kernel.axes[name])
    threads, tasks = threads_for(total_cycles(kernel, host), host), kernel.extent("batch")
    if kernel.extent("m") < host.lanes:
        tasks //= index.volume(interleaved(kernel))
    else:
        tasks *= ceil_div(kernel.extent("m"), 2 * host.lanes)
    parts = parts_of(kernel.extent("keys"), 4 * threads // tasks) if threads > 1 and tasks < 2 * threads else 1
    return split_attention(kernel, parts) if parts > 1 else [kernel]


def emit(kernel: Kernel, body: Stage) -> None:
    (FewQueries if kernel.extent("m") < body.host.lanes else ManyQueries)(kernel, body).emit()


def total_cycles(kernel: Kernel, host: Host) -> float:
    scores = kernel.extent("batch") * max(kernel.extent("m"), 4) * kernel.extent("keys")
    return scores * (kernel.extent("depth") + kernel.extent("n") + 16) / host.lanes / 2


def interleaved(kernel: Kernel) -> Axis:
    """The heads that lie between one key and the next. A task takes them together, so that it reads memory in order."""
    guides, keys = offsets(kernel.operands["k"])[:1], kernel.counter("keys")
    return tuple(v for x in guides for v in kernel.axes["batch"] if 0 < slope(x, v) < slope(x, keys) < inf)


def as_integer(x: Expr) -> Expr:
    return make("index_cast", "i64", x)


class Task:
    """The loops, from the outside: `block` of keys, and `panel` of queries."""

    def __init__(self, kernel: Kernel, body: Stage, queries: Tiles, panel: int, keys: int, heads: Axis = ()) -> None:
        """`heads` are variables of the batch that the panels count, if there is only one panel of queries."""
        self.kernel, self.body, self.n, self.depth = kernel, body, kernel.counter("n"), kernel.counter("depth")
        panels, self.blocks = Tiles(queries.size, panel), balanced(kernel.extent("keys"), keys, 16)
        self.panel, self.query = body.variable(panels.number * index.volume(heads)), body.variable(panel)
        self.block, self.key = body.variable(self.blocks.number), body.variable(self.blocks.size)
        others = [v for v in kernel.axes["batch"] if v not in heads]
        batch, place = body.tasks(total_cycles(kernel, body.host), index.volume(others), queries.number)
        place = index.linear([(place, -1)], queries.number - 1)  # under a causal mask, the last queries take longest
        self.position = index.spread(batch, others) | index.spread(self.panel, heads)
        self.position[kernel.counter("m")] = queries.at(place, panels.at(self.panel, self.query))
        self.position[kernel.counter("keys")] = self.blocks.at(self.block, self.key)
        self.q, self.k, self.v, self.score = (at(kernel.operands[x], self.position) for x in (*"qkv", "score"))
        self.packed, self.result = (self.room(self.panel, inner=x) for x in (self.depth, self.n))
        self.top, self.total = self.room(self.panel), self.room(self.panel)
        self.weights, self.scores, self.update = (self.room(inner=x) for x in (self.key, self.key, self.n))
        self.shrink = self.room()

    def room(self, *outer: Expr, inner: Expr | None = None) -> Expr:
        """Memory for each query of a panel, and for each value of some other variables."""
        raise NotImplementedError

    def start_block(self) -> tuple[Expr, Expr]:
        """The keys and the values, as the products are to read them."""
        return self.k, self.v

    def score_keys(self, k: Expr, seen: Span) -> None:
        """Leaves the products of the queries and the keys in `weights`."""
        raise NotImplementedError

    def softmax(self, seen: Span) -> None:
        raise NotImplementedError

    def weigh_values(self, v: Expr, seen: Span) -> None:
        """Leaves the product of the weights and the values in `update`."""
        raise NotImplementedError

    def reach(self, *variables: Expr) -> list[Expr]:
        """The first key that any of some queries sees, and the first after the last."""
        count, ends = self.blocks.extent, []
        firsts, stops, _ = limits(self.kernel) if count > 1 else ([], [], [])
        for bounds, sign, default in ((firsts, -1, 0), (stops, 1, count)):
            each = [as_integer(index.linear([(limited(at(x, self.position), 0, count), sign)])) for x in bounds]
            found = fold(self.body, "maxsi", [folded("minsi", each)], list(map(Span, variables))) if each else []
            ends.append(self.body.computed(op("muli", found[0], sign)) if found else const(default, "i64"))
        return ends

    def emit(self) -> None:
        body, query, size = self.body, self.query, self.key.extent
        ends = body.room("i64", self.panel), body.room("i64", self.panel)
        with body.loop(self.panel):
            sweep(body, [stored(self.packed, self.q)], axis(query, self.depth))
            sweep(body, [stored(self.result, const(0, "f32"))], axis(query, self.n))
            sweep(body, [stored(self.top, const(-inf, "f32")), stored(self.total, const(0, "f32"))], axis(query))
            body.write(list(map(stored, ends, self.reach(query))))
        first, stop = (clamp(x, 0, self.blocks.extent) for x in self.reach(self.panel, query))
        with body.loop(Span(self.block, index.div(first, size), index.div(index.add(stop, size - 1), size))):
            k, v = self.start_block()
            with body.loop(self.panel):
                low, high = (op("subi", end, as_integer(self.blocks.start(self.block))) for end in ends)
                low = op("maxsi", low, as_integer(self.blocks.repeated(self.block)))
                low, high = (clamp(body.computed(x), 0, size) for x in (low, high))
                with body.when(less(low, high)):
                    self.score_keys(k, seen := Span(self.key, low, high))
                    self.softmax(seen)
                    self.weigh_values(v, seen)
                    sweep(body, [stored(self.result, fma(self.result, self.shrink, self.update))], axis(query, self.n))
        self.finish()

    def masked(self, along: Expr) -> Expr:
        """The scores, as vectors are to read them. A bias that lies the other way is added while it is transposed."""
        score = at(self.score, {SUMS: self.weights})
        if not is_dense(score, along):
            sweep(self.body, [stored(biased := self.room(inner=self.key), score)], axis(self.query, self.key))
            score = biased
        keeps = [at(test, self.position) for name, test in self.kernel.operands.items() if name.startswith("keep")]
        return select(both(*keeps), score, const(-inf, "f32"))

    def update_weights(self, score: Expr, own: Expr, keys: Span, width: int) -> None:
        """For the queries `own`, with vectors of `width` keys. A score of NaN makes the total NaN, if not the top."""
        body, greater = self.body, "maximumf" if self.kernel.holes("maximum") else "greater"
        score, top, total, shrink, scores, weights = (
            at(x, {self.query: own}) for x in (score, self.top, self.total, self.shrink, self.scores, self.weights)
        )

        def over_keys(function: str, term: Expr, kept: Expr) -> Expr:
            [lanes] = fold_along(body, function, [term], [keys], width, [stored(kept, term)])
            return body.across_lanes(function, lanes) if width > 1 else lanes

        new_top = body.computed(op(greater, top, over_keys(greater, score, scores)))
        shift = body.computed(choose(compared("oeq", new_top, -inf), 0.0, new_top))
        weight, factor = (Expr("flushed_exp", "f32", [op("subf", x, shift)]) for x in (scores, top))
        new_total = fma(total, factor, over_keys("addf", weight, weights))
        body.write([stored(top, new_top), stored(shrink, factor), stored(total, new_total)])

    def finish(self) -> None:
        kernel, total = self.kernel, self.total
        divisor = choose(compared("oeq", total, 0), 1.0, total) if kernel.operands["zero_if_masked"] is TRUE else total
        values = {"product": op("divf", self.result, divisor), "total": total, "maximum": self.top}
        filled = {node: value for name, value in values.items() for node in kernel.holes(name)}
        stores = kernel.substituted(filled | {old: new for old, new in self.position.items() if old.vars}).stores
        with self.body.loop(self.panel):
            sweep(self.body, [x for x in stores if self.n in x.offset.vars], axis(self.query, self.n))
            sweep(self.body, [x for x in stores if self.n not in x.offset.vars], axis(self.query))


class ManyQueries(Task):
    def __init__(self, kernel: Kernel, body: Stage) -> None:
        host, m = body.host, kernel.extent("m")
        tiles = [x for x in tiles_across(KEYS, m, host) if x.columns % host.lanes == 0 and x.columns <= WIDEST_PANEL]
        panel = min(tiles, key=lambda tile: tile.total(KEYS, m, 64, host) * (1 + tile.columns / 1024)).columns
        share = kernel.extent("batch") * m // (8 * threads_for(total_cycles(kernel, host), host))
        cached = host.level2 // 16 // (kernel.extent("depth") + kernel.extent("n"))
        super().__init__(kernel, body, balanced(m, min(MOST_QUERIES, share, cached), panel), panel, KEYS)

    def room(self, *outer: Expr, inner: Expr | None = None) -> Expr:
        return self.body.room("f32", *outer, *filter(None, [inner]), self.query)

    def tile(self, rows: Expr) -> Tile:
        tiles = tiles_across(rows.extent, self.query.extent, self.body.host)
        return next(tile for tile in tiles if tile.columns == self.query.extent)

    def start_block(self) -> tuple[Expr, Expr]:
        return self.gathered(self.k, self.depth), self.gathered(self.v, self.n)

    def gathered(self, x: Expr, inner: Expr) -> Expr:
        """A copy of a block, unless it is a plain view."""
        if x.op == "load" and len(x.args) == len(loads([x])) == 1:
            return x
        order = axis(inner, self.key) if runs_along(x, self.key) else axis(self.key, inner)
        sweep(self.body, [stored(copy := self.body.room("f32", *order), x)], order)
        return copy

    def score_keys(self, k: Expr, seen: Span) -> None:
        spans = seen, Span(self.query), Span(self.depth)
        multiply_all(self.body, self.tile(self.key), (k, self.packed), spans, self.weights)

    def softmax(self, seen: Span) -> None:
        """LLVM takes a vector apart between the turns of a loop, unless its width is a power of two."""
        score, width = self.masked(self.query), self.query.extent & -self.query.extent
        with self.body.loop(part := self.body.variable(self.query.extent // width)):
            self.update_weights(score, index.together([part, lane(width)]), seen, 1)

    def weigh_values(self, v: Expr, seen: Span) -> None:
        spans = Span(self.n), Span(self.query), seen
        multiply_all(self.body, self.tile(self.n), (v, self.weights), spans, self.update)


class FewQueries(Task):
    def __init__(self, kernel: Kernel, body: Stage) -> None:
        m, heads = kernel.extent("m"), interleaved(kernel)
        threads = threads_for(total_cycles(kernel, body.host), body.host)
        are_enough = kernel.extent("batch") // index.volume(heads) >= threads
        super().__init__(kernel, body, Tiles(m, m), m, FEW_KEYS, heads if are_enough else ())
        self.ahead: dict[Expr, list[Expr]] = {}
        """What to prefetch while reading the keys, and the values."""

    def start_block(self) -> tuple[Expr, Expr]:
        k, v = map(self.looked_up, (self.k, self.v))
        for own, x in ((k, self.k), (v, self.v)):
            following = [at(node, {self.block: later(self.block, 1)}) for node in data_loads([x])[:1]]
            self.ahead[own] = list(map(self.looked_up, following)) if self.block.vars else []
        return k, v

    def looked_up(self, x: Expr) -> Expr:
        """If an index says where each key's data lies, that is worked out once for a block."""
        indexed = [node for node in data_loads([x]) if loads(node.args[:1])]
        return at(x, {node: tabulated(self.body, node, self.key, {self.panel, self.n, self.depth}) for node in indexed})

    def room(self, *outer: Expr, inner: Expr | None = None) -> Expr:
        return self.body.room("f32", *outer, self.query, *filter(None, [inner]))

    def multiply(self, factors: tuple[Expr, Expr], columns: Span, inner: Span, sums: Expr) -> None:
        host, rows, count, cached = self.body.host, self.query.extent, columns.variable.extent, factors[1]
        tile = min(tiles_across(rows, count, host, spare=1), key=lambda tile: tile.total(rows, count, 64, host))
        if runs_along(cached, inner.variable) and not runs_along(cached, columns.variable):
            tile = tile_along(rows, count, host, spare=4)
        multiply_all(self.body, tile, factors, (Span(self.query), columns, inner), sums, self.ahead[cached])

    def score_keys(self, k: Expr, seen: Span) -> None:
        self.multiply((self.packed, k), seen, Span(self.depth), self.weights)

    def softmax(self, seen: Span) -> None:
        score, width = self.masked(self.key), min(2 * self.body.host.lanes, power_below(self.key.extent))
        if self.blocks.extent % self.key.extent:
            score = select(less(self.key, self.blocks.repeated(self.block)), const(-inf, "f32"), score)
        with self.body.loop(self.query):
            self.update_weights(score, self.query, Span(self.key), width)

    def weigh_values(self, v: Expr, seen: Span) -> None:
        self.multiply((self.weights, v), Span(self.n), seen, self.update)
