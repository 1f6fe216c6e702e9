"""Seeded functions of one kernel each, large and ragged enough to cross the CPU target's tiles, blocks and tasks."""

from math import prod
from random import Random

import workloads
from ir_text import Function, Value

LENGTHS = (1, 2, 3, 4, 5, 7, 8, 13, 16, 20, 31, 32, 48, 50, 64, 97, 128, 200, 257, 520, 1030, 4100, 9001)


def lengths(random, count, most):
    while prod(shape := tuple(random.choices(LENGTHS, k=count))) > most:
        pass
    return shape


def strides(random, shape):
    """In any order, and sometimes with gaps."""
    order = random.sample(range(len(shape)), len(shape)) if random.random() < 0.5 else reversed(range(len(shape)))
    found, step = [0] * len(shape), random.choice((1,) * 9 + (2,))
    for i in order:
        found[i], step = step, step * (shape[i] + random.choice((0, 0, 0, 3)))
    return tuple(found)


def operand(f, random, shape, element):
    return f.arg(shape, element, strides(random, shape))


def floats(random):
    return random.choice(("f32", "f32", "f32", "f16", "bf16"))


def finished(f, random, x):
    return f.text(f.op("add", x, f.stretch(f.arg(x.shape[-1:], x.element), x.shape), strides=strides(random, x.shape)))


def product(f, random):
    g, (m, n, k) = random.choice((1, 1, 2, 5)), lengths(random, 3, 20_000_000)
    element = random.choice((floats(random), "si8", "f8E4M3FN", floats(random)))
    a, b = operand(f, random, (g, m, k), element), operand(f, random, (random.choice((1, g)), k, n), element)
    result = {"si8": "si32", "f8E4M3FN": "f32"}.get(element)
    return finished(f, random, f.dot(a, f.stretch(b, (g, k, n)), "quant_dot" if result else "dot", result))


def convolution(f, random):
    groups, c, k = random.choice(((1, 3, 16), (1, 24, 40), (1, 130, 33), (2, 8, 5), (24, 1, 1), (5, 1, 2), (1, 6, 1)))
    n, h, w = random.choice((1, 3)), *random.choices((7, 14, 23, 40), k=2)
    (r, s), (step, dilation), pad = (
        random.choices((1, 2, 3, 3, 4), k=2),
        random.choices((1, 1, 2), k=2),
        random.randrange(3),
    )
    element = random.choice((floats(random), floats(random), "si8"))
    x, filters = operand(f, random, (n, groups * c, h, w), element), operand(f, random, (groups * k, c, r, s), element)
    name, result = ("quant_convolution", "si32") if element == "si8" else ("convolution", element)
    return finished(f, random, f.convolution(x, filters, name, groups, step, dilation, pad, element=result))


def reduction(f, random):
    shape, name = lengths(random, 3, 600_000), random.choice(("reduce_sum", "reduce_max", "softmax"))
    x = operand(f, random, shape, "si32" if name != "softmax" and random.random() < 0.3 else floats(random))
    if name == "softmax":
        return finished(f, random, f.op(name, x, attrs=f"axis = {random.randrange(3)}"))
    axes = sorted(random.sample(range(3), random.choice((1, 1, 2, 3))))
    total = f.op(
        name, f.op("abs", x), attrs=f"axes = {axes}", shape=tuple(1 if i in axes else n for i, n in enumerate(shape))
    )
    return finished(f, random, f.op("sub", x, f.stretch(total, shape)) if random.random() < 0.3 else total)


def elementwise(f, random):
    shape, element = lengths(random, 3, 400_000), random.choice((floats(random), "si8", "f64", "f32"))
    x = f.op("mul", operand(f, random, shape, element), operand(f, random, shape, element))
    if random.random() < 0.5:
        x = f.gather(x, f.arg((random.choice(LENGTHS[:14]),), "si32"), shape.index(max(shape)))
    return finished(f, random, x)


def attention(f, random):
    (m, keys), (depth, n) = lengths(random, 2, 100_000), random.choices((3, 8, 20, 64, 80), k=2)
    heads, element = random.choice((1, 2)), floats(random)
    q, k, v = (
        operand(f, random, (1, count, *shape), element)
        for count, shape in ((heads * random.choice((1, 3)), (m, depth)), (heads, (depth, keys)), (heads, (keys, n)))
    )
    scores = Value("", (*q.shape[:-1], keys), element, ())
    extra = [f.splat(depth**-0.5, scores), f.stretch(operand(f, random, (m, keys), element), scores.shape)]
    features, length = random.choice(("none", "causal", "kvcache", "kvcache|sliding_window")), ""
    if "kvcache" in features:
        length = f" current_seq_len({(last := f.arg(q.shape[:2], 'si32')).name} : {last.full})"
    tail = f'features = "{features}"' + f" slidingWindowSize = {1 + keys // 3}" * ("sliding" in features)
    body = ["mul %s0, %e0", "add %s1, %e1"][: random.choice((1, 2))]
    return finished(f, random, f.attention(q, k, v, extra, body, tail, length))


def packed(f, random):
    m, n, k = random.choice((1, 3, 9, 40)), random.choice((5, 64, 150)), 32 * random.choice((1, 3, 40, 131))
    if random.random() < 0.5:
        return workloads.mxfp4_dot(m, n, k).mlir
    return workloads.int4_dot(m, n, k, random.choice((4, 32)), floats(random)).mlir


def paged(f, random):
    heads, keys = random.choice((1, 4, 16)), 16 * random.choice((1, 5, 13, 300))
    return workloads.paged_decode(random.choice((1, 3)), heads, 1, keys, random.choice((16, 40)), floats(random)).mlir


def scatter(f, random):
    """Returned as it is, through a view, or after another op. Its indices repeat."""
    rows, width, count = lengths(random, 3, 50_000_000)
    element = random.choice(("f32", "f16", "si8", "f64"))
    data, updates = (operand(f, random, (rows, n), element) for n in (width, count))
    updates = random.choice((updates, f.op("neg", updates)))
    x = f.op("scatter_none", data, operand(f, random, (rows, count), "si64"), updates, attrs="axis = 1")
    x = random.choice((x, x, f.transpose(x, 1, 0), f.reshape(x, width, rows)))
    return finished(f, random, x) if random.random() < 0.3 else f.text(x)


FAMILIES = (product, convolution, reduction, elementwise, attention, product, packed, reduction, paged)


def sized_program(seed):
    return FAMILIES[seed % len(FAMILIES)](Function("f"), Random(seed))
