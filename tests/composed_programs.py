"""Seeded functions in which products, reductions, scatters and views feed one another.

Each draws its lengths from a few, so they are often equal or 1, and values are often used twice. That is where the
fusion plan could take one axis, or one value, for another.
"""

from math import prod
from random import Random

from ir_text import Function, Value
from sized_programs import strides

LENGTHS = (1, 1, 2, 2, 3, 4, 5, 8, 16, 17, 40, 70)
MOST_ELEMENTS = 20_000


def replaced(shape, axis, length):
    return (*shape[:axis], length, *shape[axis + 1 :])


class Composer:
    """Each method that takes `x` adds a layer to it."""

    def __init__(self, seed, element, lengths):
        self.f, self.random, self.element = Function("f"), Random(seed), element
        self.lengths = self.random.choices(lengths, k=3)
        self.values = []

    def length(self):
        return self.random.choice(self.lengths)

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def operand(self, *shape):
        """An earlier value if one fits, or else an argument, which may be stretched."""
        random, fitting = self.random, [x for x in self.values if x.shape == shape]
        if fitting and random.random() < 0.6:
            return random.choice(fitting)
        own = tuple(1 if random.random() < 0.15 else n for n in shape)
        self.values.insert(0, x := self.f.arg(own, self.element, strides(random, own)))
        return x if own == shape else self.f.stretch(x, shape)

    def of_rank(self, x, rank):
        return (
            x if len(x.shape) == rank else self.f.reshape(x, prod(x.shape[: 1 - rank]), *(1, 1, *x.shape)[1 - rank :])
        )

    def product(self, x):
        x = self.of_rank(x, max(2, len(x.shape)))
        *batch, m, n = x.shape
        if self.random.random() < 0.6:
            return self.f.dot(x, self.operand(*batch, n, self.length()))
        return self.f.dot(self.operand(*batch, self.length(), m), x)

    def packed_product(self, x):
        """By weights of 8 or 4 bits, with a scale for each column."""
        f, x, n = self.f, self.of_rank(x, 2), self.length()
        if (k := x.shape[1]) % 2:
            weights = f.arg((n, k), "si8", strides(self.random, (n, k)))
        else:
            weights = f.op("unpack", f.arg((n, k // 2), "ui8"), attrs="axis = 1", shape=(n, k))
        scales = f.op("mul", scales := self.operand(n, 1), f.splat(0.02, scales))
        weights = f.op("dequantizelinear", weights, f.stretch(scales, (n, k)), element=self.element)
        return f.dot(x, f.transpose(weights, 1, 0))

    def narrow_product(self, x):
        """Of 8-bit arguments, with `x` in its epilogue."""
        f, x, k = self.f, self.of_rank(x, max(2, len(x.shape))), self.length()
        (*batch, m, n), (factor, sums) = x.shape, self.random.choice((("si8", "si32"), ("f8E4M3FN", "f32")))
        a, b = (f.arg(shape, factor, strides(self.random, shape)) for shape in ((*batch, m, k), (*batch, k, n)))
        y = f.convert(f.dot(a, b, "quant_dot", sums), "f32")
        return f.op("add", x, f.convert(f.op("mul", y, f.splat(1e-4, y)), self.element))

    def upsampling(self, x):
        x, (step, window) = self.of_rank(x, 3), self.random.choices((1, 2, 3), k=2)
        filters = self.operand(x.shape[1], self.length(), window)
        return self.f.convolution(x, filters, "backwards_data_convolution", stride=step)

    def convolution(self, x):
        random, x = self.random, self.of_rank(x, self.random.choice((3, 4)))
        (_, c, *image), (step, dilation), pad = x.shape, random.choices((1, 1, 2), k=2), random.choice((0, 0, 1))
        groups = random.choice((1, 1, c))
        window = [min(random.choice((1, 1, 2, 3)), (size + 2 * pad - 1) // dilation + 1) for size in image]
        filters = self.operand(groups * self.length(), c // groups, *window)
        return self.f.convolution(x, filters, group=groups, stride=step, dilation=dilation, padding=pad)

    def attention(self, x):
        x = self.of_rank(x, 3)
        (g, a, b), c, d = x.shape, self.length(), self.length()
        role = self.random.randrange(3)
        shapes = [((a, b), (b, c), (c, d)), ((c, a), (a, b), (b, d)), ((c, d), (d, a), (a, b))][role]
        q, k, v = (x if i == role else self.operand(g, *shape) for i, shape in enumerate(shapes))
        scores = Value("", (*q.shape[:-1], k.shape[-1]), self.element, ())
        extra = [self.f.splat(1 / q.shape[-1], scores), self.operand(*scores.shape)]
        body = ["mul %s0, %e0", "add %s1, %e1"][: self.random.choice((1, 2))]
        return self.f.attention(q, k, v, extra, body, self.random.choice(("", "features = causal")))

    def softmax(self, x):
        return self.f.op("softmax", x, attrs=f"axis = {self.random.choice((-1, self.axis(x)))}")

    def reduced(self, name, x, *axes):
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
        return self.f.op(f"reduce_{name}", x, attrs=f"axes = {sorted(set(axes))}", shape=shape)

    def spelled_softmax(self, x):
        """Or what only looks like one, with its sum taken along another axis than its maximum."""
        f, axis = self.f, self.random.choice((len(x.shape) - 1, self.axis(x)))
        x = f.op("tanh", x)
        weights = f.op("exp", f.op("sub", x, f.stretch(self.reduced("max", x, axis), x.shape)))
        total = self.reduced("sum", weights, axis if self.random.random() < 0.8 else self.axis(x))
        return f.op("div", weights, f.stretch(total, x.shape))

    def choice(self, x):
        test = self.f.stretch(self.f.arg(x.shape[self.axis(x) :], "si8"), x.shape)
        return self.f.op("where", test, *self.random.sample((x, self.operand(*x.shape)), 2), element=self.element)

    def reduction(self, x):
        total = self.reduced(self.random.choice(("sum", "max", "mean")), x, self.axis(x), self.axis(x))
        return total if self.random.random() < 0.5 else self.f.op("add", x, self.f.stretch(total, x.shape))

    def elementwise(self, x):
        name = self.random.choice(("add", "mul", "max", "tanh", "sigmoid"))
        return self.f.op(name, x) if name in ("tanh", "sigmoid") else self.f.op(name, x, self.operand(*x.shape))

    def gather(self, x):
        return self.f.gather(x, self.f.arg((self.length(),), "si32"), self.axis(x))

    def scatter(self, x):
        axis = self.axis(x)
        pair = x, self.operand(*replaced(x.shape, axis, self.length()))
        data, updates = self.random.sample(pair, 2)
        return self.f.op("scatter_none", data, self.f.arg(updates.shape, "si32"), updates, attrs=f"axis = {axis}")

    def transpose(self, x):
        return self.f.transpose(x, *self.random.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        if self.random.random() < 0.5:
            return self.f.reshape(x, *self.random.sample(x.shape, len(x.shape)))
        return self.of_rank(x, self.random.choice((2, 3, 4)))

    def stretch(self, x):
        return self.f.stretch(x, tuple(self.length() if n == 1 else n for n in x.shape))

    def window(self, x):
        axis = self.axis(x)
        start, end = sorted(self.random.sample(range(x.shape[axis] + 1), 2))
        attrs, shape = f"axes = [{axis}], starts = [{start}], ends = [{end}]", replaced(x.shape, axis, end - start)
        if self.random.random() < 0.5:
            return self.f.op("slice", x, attrs=attrs, shape=shape)
        return self.f.op("insert_slice", self.operand(*shape), x, attrs=attrs, shape=x.shape)


LAYERS = [
    *["product"] * 6,
    *["elementwise", "reduction", "softmax", "gather", "scatter", "transpose"] * 2,
    *"packed_product narrow_product convolution upsampling attention spelled_softmax choice reshape stretch window".split(),
]


def composed_program(seed, element="f32", lengths=LENGTHS, most=MOST_ELEMENTS):
    composer = Composer(seed, element, lengths)
    f, random, made = composer.f, composer.random, []
    while prod(shape := [composer.length() for _ in range(random.choice((2, 3, 3, 4)))]) > most:
        composer.lengths.append(2)
    x = composer.operand(*shape)
    for _ in range(2 + seed % 7):
        source = random.choice(made) if made and random.random() < 0.15 else x
        if prod((y := getattr(composer, random.choice(LAYERS))(source)).shape) <= most:
            made.append(x := y)
            composer.values.append(x)
    results = [y for y in made[:-1] if random.random() < 0.15] + [x]
    return f.text(*(f.op("neg", y, strides=strides(random, y.shape)) for y in results))
