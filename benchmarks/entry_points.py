"""Times each Python entry point on functions of several shapes, at two sizes: python entry_points.py [N] [SHAPE...]

The second size is ten times the first, N, so a ratio well above 10 is work that grows faster than its input.
"""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

import opgen
from ir_text import Function, Value
from opgen.execution.kernel import choose_function
from opgen.execution.layout import signature_of
from opgen.runtime import plugins
from opgen.runtime.mlir import ir
from opgen_dialects import migraphx


def chain(f: Function, n: int) -> list[Value]:
    x = y = f.arg((19, 23), "f32")
    for i in range(5 * n):
        y = f.op("tanh", y) if i % 2 else f.op("add", y, x)
    return [y]


def products(f: Function, n: int) -> list[Value]:
    x, w = f.arg((19, 40), "f16"), f.arg((40, 40), "f16")
    for _ in range(n):
        x = f.op("tanh", f.dot(x, w))
    return [x]


def layers(f: Function, n: int, rows: int = 19, width: int = 40) -> list[Value]:
    """Of a model: a norm, two products, and a residual sum."""
    x = f.arg((rows, width), "f32")
    for _ in range(n):
        mean = f.op("reduce_mean", f.op("mul", x, x), attrs="axes = [1]", shape=(rows, 1))
        y = f.op("mul", x, f.stretch(f.op("rsqrt", mean), x.shape))
        y = f.op("tanh", f.dot(y, f.arg((width, 2 * width), "f32")))
        x = f.op("add", x, f.dot(y, f.arg((2 * width, width), "f32")))
    return [x]


def softmaxes(f: Function, n: int) -> list[Value]:
    x = f.arg((19, 23), "f32")
    for i in range(n):
        x = f.op("softmax", x, attrs=f"axis = {i % 2}")
    return [x]


def views(f: Function, n: int) -> list[Value]:
    x, ids = f.arg((6, 35), "f32"), f.arg((6,), "si32")
    for _ in range(n):
        x = f.gather(f.reshape(f.transpose(x, 1, 0), 6, 35), ids, 0)
    return [x]


def fan_out(f: Function, n: int) -> list[Value]:
    x = f.dot(f.arg((19, 40), "f32"), f.arg((40, 23), "f32"))
    return [f.op("mul", x, f.splat(i + 2, x)) for i in range(n)]


def fan_in(f: Function, n: int) -> list[Value]:
    x = f.arg((19, 40), "f32")
    total, *terms = [f.dot(x, f.arg((40, 23), "f32")) for _ in range(n)]
    for term in terms:
        total = f.op("add", total, term)
    return [total]


def weights(f: Function, n: int) -> list[Value]:
    """A constant of 200 KB for each step of `n`."""
    data = np.random.default_rng(0).integers(-128, 128, (2, 5, 20 * n, 1000), np.int8)
    w, shape = f.value(data.shape, "si8"), "x".join(map(str, data.shape))
    f.lines.append(f'{w.name} = migraphx.literal(dense<"0x{data.tobytes().hex()}"> : tensor<{shape}xsi8>) : {w.bare}')
    return [f.op("add", f.arg(data.shape, "si8"), w)]


SHAPES = {shape.__name__: shape for shape in (chain, products, layers, softmaxes, views, fan_out, fan_in, weights)}


def gpu_source(module: opgen.Module) -> None:
    function = choose_function(module, None)
    with module.reporting():
        plugins.find("targets", "gpu").source([(function, signature_of(function))], module, None)


def steps(text: str) -> Iterator[tuple[str, Callable[[], object]]]:
    yield "parse", lambda: opgen.parse(text)
    module = opgen.parse(text)
    yield "print", module.text
    for name in ("canonicalize", "migraphx-to-tosa", "migraphx-to-linalg"):
        copy = opgen.parse(text)
        yield name.removeprefix("migraphx-"), lambda copy=copy, name=name: opgen.run_passes(copy, name)
    yield "reference", lambda: (kernel := opgen.compile(module, "reference"))(*kernel.sample_arguments(0))
    yield "cpu", lambda: opgen.compile(module, "cpu")
    yield "gpu source", lambda: gpu_source(module)


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    work()
    return time.process_time() - start


def times(shape: str, n: int) -> dict[str, float]:
    f = Function("f")
    return {name: seconds(work) for name, work in steps(f.text(*SHAPES[shape](f, n)))}


def build(count: int) -> None:
    module = opgen.parse("func.func @f(%x: !migraphx.shaped<19x23xf32, 23x1>) { return }")
    block = module.ir.body.operations[0].regions[0].blocks[0]
    x = block.arguments[0]
    with opgen.context(), ir.Location.unknown(), ir.InsertionPoint.at_block_begin(block):
        for _ in range(count // 2):
            x = migraphx.TransposeOp.build(migraphx.AddOp.build(x, x).result, permutation=[1, 0]).result


def main() -> None:
    n, shapes = int(sys.argv[1]) if sys.argv[1:] else 30, sys.argv[2:] or SHAPES
    print(f"{f'ms for {n} and {10 * n}':18}", *(f"{name:>14}" for name in times("products", 2)))
    for shape in shapes:
        small, large = times(shape, n), times(shape, 10 * n)
        print(f"{shape:18}", *(f"{1e3 * small[name]:7.0f}{1e3 * large[name]:7.0f}" for name in small), flush=True)
    print(f"builders: {seconds(lambda: build(10_000)) * 100:.0f} us an op")


if __name__ == "__main__":
    main()
