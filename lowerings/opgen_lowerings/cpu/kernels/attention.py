"""Flash attention: a block of queries sweeps the keys with an online softmax, so the scores never leave the cache.

The lanes are queries. Keys and values are then only broadcast, from where they lie, and the softmax never combines
lanes. With fewer queries than lanes, as in a decoding step, the lanes run along the keys and values instead, which are
decoded in registers. Masks that bound the key's position become the limits of the sweep.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from math import inf

from opgen_lowerings.cpu.blocking import runs_along
from opgen_lowerings.cpu.functions import compared, fma
from opgen_lowerings.cpu.host import Host
from opgen_lowerings.cpu.lanes import lane, power_below
from opgen_lowerings.cpu.products import Tile, Words, as_f32, multiply, tile_along, tiles_across
from opgen_lowerings.cpu.stage import Stage, threads_for
from opgen_lowerings.cpu.sweeps import data_loads, fold, fold_along, is_dense, plain, sweep
from opgen_lowerings.cpu.tiling import Tiles, balanced, limited
from opgen_lowerings.cpu.values import Span
from opgen_lowerings.fusion import index
from opgen_lowerings.fusion.axes import joined
from opgen_lowerings.fusion.expr import Expr, nodes
from opgen_lowerings.fusion.kernels import Kernel, Store, axis
from opgen_lowerings.fusion.numerics import choose, op
from opgen_lowerings.fusion.rewrite import substitute
from opgen_lowerings.fusion.scalars import TRUE, both, clamp, const, hole, less, load, make, nonneg, select
from opgen_lowerings.gpu.kernels.attention import limits

KEYS, MOST_QUERIES = 96, 256
"""In a block."""


def prepare(kernel: Kernel, host: Host) -> list[Kernel]:
    operands = {name: as_f32(kernel.operands[name], False) for name in "qkv"}
    if kernel.operands["q"].type == "i8" == kernel.operands["k"].type:  # a head's sums are exact in f32
        products = [node for node in nodes([kernel.operands["score"]]) if node.op == "hole"]
        exact = {node: make("fptosi", "i32", hole("product", "f32", *node.args)) for node in products}
        [operands["score"]] = substitute([kernel.operands["score"]], exact)
    kernel = plain(kernel.with_operands(**operands))
    if kernel.extent("m") < 64:  # heads that share their keys become more queries, so that the cache is read once
        cached = kernel.operands["k"].vars | kernel.operands["v"].vars
        shared = tuple(v for v in kernel.axes["batch"] if v not in cached)
        batch = tuple(v for v in kernel.axes["batch"] if v in cached)
        kernel = replace(kernel, axes=kernel.axes | {"batch": batch, "m": shared + kernel.axes["m"]})
    for name in ("m", "n", "keys", "depth"):
        kernel = joined(kernel, name, kernel.axes[name])
    return [kernel]


def at(x: Expr, *pairs: tuple[Expr, Expr]) -> Expr:
    return substitute([x], {old: new for old, new in pairs if old.vars})[0]


def best_across(rows: int, columns: int, host: Host, spare: int = 0) -> Tile:
    return min(tiles_across(rows, columns, host, spare), key=lambda tile: tile.total(rows, columns, 64, host))


def product(
    body: Stage,
    tile: Tile,
    factors: tuple[Expr, Expr],
    rows: Span,
    columns: Span,
    inner: Span,
    sums: Expr,
    ahead: list[Expr],
) -> None:
    """All the tiles that the spans reach."""
    position, loops = [], []
    within = body.variable(tile.rows), body.variable(tile.columns)
    for (variable, start, stop, _), own in zip((rows, columns), within, strict=True):
        tiles = Tiles(variable.extent, own.extent)
        step = body.variable(tiles.number)
        ends = start and index.div(start, own.extent), stop and index.div(index.add(stop, own.high), own.extent)
        position.append((variable, tiles.at(step, own)))
        loops.append(Span(step, *ends))
    a, b, sums, *ahead = (at(x, *position) for x in (*factors, sums, *ahead))
    if tile.along_k and inner.start and inner.stop:
        wanted = both(nonneg(index.add(inner.variable, inner.start, -1)), less(inner.variable, inner.stop))
        b, inner = select(wanted, b, const(0, "f32")), Span(inner.variable)
    with body.loop(loops[1]), body.loop(loops[0]):
        multiply(body, tile, (a, b), within, [inner._replace(unroll=1 if tile.along_k else 2)], sums, Words(), ahead)


def emit(kernel: Kernel, body: Stage) -> None:
    host, batches = body.host, kernel.extent("batch")
    m, n, keys, depth = (kernel.counter(name) for name in ("m", "n", "keys", "depth"))
    is_thin = m.extent < host.lanes
    total = batches * keys.extent * (max(m.extent, 4) * (depth.extent + n.extent + 16) / host.lanes / 2)
    if is_thin:
        panel_size = block_size = m.extent
    else:
        whole = [
            tile for tile in tiles_across(KEYS, m.extent, host) if tile.columns % host.lanes == 0 and tile.columns <= 64
        ]
        panel_size = min(
            whole, key=lambda tile: tile.total(KEYS, m.extent, 64, host) * (1 + tile.columns / 1024)
        ).columns
        largest = min(
            MOST_QUERIES,
            batches * m.extent // (8 * threads_for(total, host)),
            host.level2 // 16 // (depth.extent + n.extent),
        )
        block_size = balanced(m.extent, largest, panel_size).size
    queries, panels = Tiles(m.extent, block_size), Tiles(block_size, panel_size)
    blocks = balanced(keys.extent, KEYS if not is_thin else 64, 16 if is_thin else 24)
    batch, place = body.tasks(total, batches, queries.number)
    place = index.linear([(place, -1)], queries.number - 1)  # under a causal mask, the last queries take longest
    panel, query, block, key = map(body.variable, (panels.number, panel_size, blocks.number, blocks.size))

    firsts, stops, _ = limits(kernel) if keys.vars else ([], [], [])
    scored = kernel.operands["score"]
    sums = hole("sums", "f32")
    scored = substitute([scored], {node: sums for node in nodes([scored]) if node.op == "hole"})[0]
    keep = both(*(test for name, test in kernel.operands.items() if name.startswith("keep")))
    position = [*index.spread(batch, kernel.axes["batch"]).items(), (m, queries.at(place, panels.at(panel, query)))]
    q, k, v, scored, keep = (
        at(x, *position, (keys, blocks.at(block, key)))
        for x in (*(kernel.operands[name] for name in "qkv"), scored, keep)
    )
    firsts, stops = ([at(x, *position) for x in bounds] for bounds in (firsts, stops))

    def scratch(*variables: Expr) -> Expr:
        """A load from new memory with a place for each value of `variables`, the query where the lanes are."""
        order = sorted(variables, key=lambda x: (x is not panel, (x is query) != is_thin))
        return load(body.scratch("f32", index.volume(order)), index.together(order))

    def store(target: Expr, value: Expr) -> Store:
        return Store(target.attr, target.args[0], value)

    def reach(*variables: Expr) -> tuple[Expr, Expr]:
        """The first key that any of some queries sees, and the first after the last."""
        ends = []
        for bounds, sign, default in ((firsts, -1, 0), (stops, 1, keys.extent)):
            each = [make("index_cast", "i64", index.linear([(limited(x, 0, keys.extent), sign)])) for x in bounds]
            if not each:
                ends.append(index.number(default))
                continue
            [found] = fold(body, "maxsi", [reduce(lambda x, y: op("minsi", x, y), each)], list(map(Span, variables)))
            ends.append(clamp(body.computed(op("muli", found, sign)), 0, keys.extent))
        return ends[0], ends[1]

    packed_q, result, top, mass = (
        scratch(panel, query, depth),
        scratch(panel, query, n),
        scratch(panel, query),
        scratch(panel, query),
    )
    products, scores, update, shrink = scratch(query, key), scratch(query, key), scratch(query, n), scratch(query)
    bounds = body.scratch("i64", 2 * panels.number)
    ends = [load(bounds, index.linear([(panel, 2)], i)) for i in range(2)]
    with body.loop(panel):
        sweep(body, [store(packed_q, q)], axis(query, depth))
        sweep(body, [store(result, const(0, "f32"))], axis(query, n))
        sweep(body, [store(top, const(-inf, "f32")), store(mass, const(0, "f32"))], axis(query))
        body.write(store(end, make("index_cast", "i64", x)) for end, x in zip(ends, reach(query), strict=True))
    first, stop = reach(panel, query)

    def following(x: Expr) -> list[Expr]:
        return [
            at(node, (block, limited(index.add(block, 1), 0, block.high))) for node in data_loads([x])[:1] if block.vars
        ]

    with body.loop(Span(block, index.div(first, key.extent), index.div(index.add(stop, key.high), key.extent))):
        if not is_thin:
            operands = []
            for x, inner in ((k, depth), (v, n)):
                if ((x.op != "load" or len(x.args) > 1 or x.args[0].depth > 4) and panel.vars) or x.op != "load":
                    order = (inner, key) if runs_along(x, key) else (key, inner)
                    copy = scratch(*order)
                    sweep(body, [store(copy, x)], axis(*order))
                    x = copy
                operands.append(x)
            k, v = operands
        with body.loop(panel):
            start = blocks.start(block)
            low, high = (
                clamp(body.computed(op("subi", end, make("index_cast", "i64", start))), 0, key.extent) for end in ends
            )
            low = clamp(
                body.computed(op("maxsi", *(make("index_cast", "i64", x) for x in (low, blocks.repeated(block))))),
                0,
                key.extent,
            )
            seen = Span(key, low, high)
            with body.when(less(low, high)):
                if is_thin:
                    along = is_dense(k, depth) and depth.extent >= 4
                    tile = (
                        tile_along(m.extent, key.extent, host) if along else best_across(m.extent, key.extent, host, 1)
                    )
                    product(body, tile, (packed_q, k), Span(query), seen, Span(depth), products, following(k))
                else:
                    tile = Tile(best_across(key.extent, panel_size, host).rows, panel_size)
                    tile = next(t for t in tiles_across(key.extent, panel_size, host) if t.columns == panel_size)
                    product(body, tile, (k, packed_q), seen, Span(query), Span(depth), products, [])

                score = substitute([scored], {sums: products})[0]
                if not is_dense(score, key if is_thin else query):
                    sweep(body, [store(biased := scratch(query, key), score)], axis(query, key))
                    score = biased
                is_new = (
                    nonneg(index.add(key, blocks.repeated(block), -1)) if is_thin and keys.extent % key.extent else TRUE
                )
                score = select(both(keep, is_new), score, const(-inf, "f32"))
                own = query if is_thin else lane(panel_size)
                width, span = (min(2 * host.lanes, power_below(key.extent)), Span(key)) if is_thin else (1, seen)

                def over_keys(function: str, term: Expr, kept: Expr) -> Expr:
                    term, kept = at(term, (query, own)), at(kept, (query, own))
                    [lanes] = fold_along(body, function, [term], [span], width, [store(kept, term)])
                    return body.across_lanes(function, lanes) if is_thin else lanes

                with body.loop(query if is_thin else index.number(0)):
                    greater = "maximumf" if kernel.holes("maximum") else "greater"
                    old_top, old_mass, own_shrink = (at(x, (query, own)) for x in (top, mass, shrink))
                    new_top = body.computed(op(greater, old_top, over_keys(greater, score, scores)))
                    shift = body.computed(choose(compared("oeq", new_top, -inf), 0.0, new_top))
                    added = over_keys("addf", Expr("flushed_exp", "f32", [op("subf", scores, shift)]), products)
                    factor = Expr("flushed_exp", "f32", [op("subf", old_top, shift)])
                    body.write(
                        [
                            store(old_top, new_top),
                            store(own_shrink, factor),
                            store(old_mass, fma(old_mass, factor, added)),
                        ]
                    )

                if is_thin:
                    along = not is_dense(v, n) and is_dense(v, key)
                    tile = tile_along(m.extent, n.extent, host) if along else best_across(m.extent, n.extent, host, 1)
                    product(body, tile, (products, v), Span(query), Span(n), seen, update, following(v))
                else:
                    tile = next(t for t in tiles_across(n.extent, panel_size, host) if t.columns == panel_size)
                    product(body, tile, (v, products), Span(n), Span(query), seen, update, [])
                sweep(body, [store(result, fma(result, shrink, update))], axis(query, n))

    divisor = choose(compared("oeq", mass, 0), 1.0, mass) if kernel.operands["zero_if_masked"] is TRUE else mass
    values = {"product": op("divf", result, divisor), "total": mass, "maximum": top}
    stand_ins = {name: hole(f"final {name}", "f32") for name in values}
    ending = kernel.substituted({node: stand_ins[name] for name in values for node in kernel.holes(name)})
    ending = ending.substituted({old: new for old, new in position if old.vars})
    stores = ending.substituted({stand_ins[name]: value for name, value in values.items()}).stores
    with body.loop(panel):
        sweep(body, [x for x in stores if n in x.offset.vars], axis(query, n))
        sweep(body, [x for x in stores if n not in x.offset.vars], axis(query))
