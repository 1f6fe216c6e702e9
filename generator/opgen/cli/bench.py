"""Time a function on made-up arguments, kernel by kernel, with the bytes and operations that each does a second."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from opgen.cli.progress import working
from opgen.cli.streams import add_project_option, natural, read_module
from opgen.execution.arrays import argument
from opgen.execution.kernel import choose_function, compile_function
from opgen.execution.timing import Timed, Timing
from opgen.runtime.diagnostics import Error


def cells(timing: Timing) -> list[str]:
    figures = [timing.seconds * 1e6]
    for amount in (timing.bytes, timing.operations):
        figures += [amount / 1e6, amount / 1e9 / timing.seconds if timing.seconds else 0]
    return [timing.name, *(f"{figure:.{1 if figure >= 10 else 3}f}" for figure in figures)]


def table(timings: Sequence[Timing]) -> str:
    total = Timing("total", *(sum(getattr(timing, field) for timing in timings) for field in Timing._fields[1:]))
    rows = [["kernel", "us", "MB", "GB/s", "Mop", "Gop/s"], *map(cells, (*timings, total))]
    width = max(len(row[0]) for row in rows)
    return "\n".join(name.ljust(width) + "".join(f" {cell:>11}" for cell in rest) for name, *rest in rows)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen bench", description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--target", default="cpu", help="cpu (the default) or gpu")
    parser.add_argument("--function", metavar="F", help="needed if the file has several")
    parser.add_argument("--seed", type=natural, default=0, metavar="N", help="for the made-up arguments")
    add_project_option(parser)
    options = parser.parse_args(arguments)

    module = read_module(options)
    with working("compiling"):
        kernel = compile_function(module, options.target, options.function)
    if not isinstance(kernel, Timed):
        raise Error.at(None, f"target '{options.target}' has no kernels to time", "use --target cpu or --target gpu")
    reference: Any = compile_function(module, "reference", options.function)
    signature = kernel.signature
    values = list(map(argument, reference.sample_arguments(options.seed), signature.arguments))
    try:
        with working("timing"):
            timings = kernel.timings(values, [layout.allocate() for layout in signature.results])
    except IndexError as fault:
        raise Error.at(module.place(choose_function(module, options.function).location), str(fault)) from None
    print(table(timings))
    return 0
