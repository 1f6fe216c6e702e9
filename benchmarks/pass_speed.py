"""Times each of opgen's passes, with verification, on N layers: python pass_speed.py [N...]

A layer is 7 ops. The layers are in many functions, and then all in one.
"""

from __future__ import annotations

import gc
import sys
import time

import opgen
from ir_text import Function, Value

PIPELINES = [
    ["migraphx-attention-to-rock"],
    ["migraphx-to-tosa", "check-availability", "tosa-to-rock"],
    ["migraphx-to-tosa", "rocmlir-custom-tosa-decompose"],
    ["migraphx-to-linalg", "linalg-to-rock"],
    ["migraphx-to-linalg", "widen-accumulators", "expand-small-floats"],
]
ON_MEMREFS = {
    "rock-expand-strides-lowering": "rock.expand_strides %x into %y : memref<2x3xf32> into memref<2x8xf32>",
    "expand-strided-copies": "memref.copy %x, %z : memref<2x3xf32> to memref<2x3xf32, strided<[8, 1]>>",
}


def layer(f: Function, x: Value, ids: Value, filter: Value) -> Value:
    x = f.convert(f.convert(f.op("add", f.dot(f.gather(x, ids, 2), x), x), "f8E4M3FN"), "f16")
    x = f.convolution(x, filter, group=2, padding=1)
    y = f.value(x.shape, x.element)
    f.lines.append(
        f"{y.name} = migraphx.attention {', '.join([x.name] * 3)} {{}} : {', '.join([x.bare] * 3)} -> {y.bare}"
    )
    return y


def function(name: str, layers: int, length: int) -> str:
    f = Function(name)
    x, ids, filter = f.arg((2, 4, length, length), "f16"), f.arg((length,), "si32"), f.arg((4, 2, 3, 3), "f16")
    for _ in range(layers):
        x = layer(f, x, ids, filter)
    return f.text(x)


def on_memrefs(op: str, functions: int, each: int) -> str:
    head = "(%x: memref<2x3xf32>, %y: memref<2x8xf32>, %z: memref<2x3xf32, strided<[8, 1]>>) {\n"
    return "".join(f"func.func @f{i}{head}" + f"{op}\n" * each + "return }\n" for i in range(functions))


def times(functions: int, each: int) -> dict[str, float]:
    text, found = "".join(function(f"f{i}", each, 2 + i % 90) for i in range(functions)), {}
    cases = [(text, pipeline) for pipeline in PIPELINES]
    for source, pipeline in cases + [(on_memrefs(op, functions, each), [name]) for name, op in ON_MEMREFS.items()]:
        module = opgen.parse(source)
        for name in pipeline:
            gc.collect()
            start = time.process_time()
            opgen.run_passes(module, name)
            found[name] = time.process_time() - start
    return found


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[1:])) or [1, 100, 1000]
    times(1, 1)  # imports the passes
    columns = {f"{n} x 1": times(n, 1) for n in sizes} | {f"1 x {n}": times(1, n) for n in sizes[1:]}
    print(f"{'ms for functions x layers':32}", *(f"{title:>10}" for title in columns))
    for name in next(iter(columns.values())):
        print(f"{name:32}", *(f"{1e3 * column[name]:10.1f}" for column in columns.values()))
