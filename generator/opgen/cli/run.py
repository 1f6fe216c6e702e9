"""Run a function. Without --input, its arguments are made up: random, with valid indices."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from opgen.cli.progress import working
from opgen.cli.streams import add_project_option, natural, read_module
from opgen.execution.agreement import verify
from opgen.execution.kernel import choose_function, compile_function
from opgen.execution.layout import Array, Layout
from opgen.runtime.diagnostics import Error, error
from opgen.runtime.files import staged


def load_array(path: Path, layout: Layout) -> Array:
    try:
        with path.open("rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError) as fault:
        raise Error.at(None, f"{path}: cannot be read as a .npy array: {fault}") from None
    # A .npy file does not record the types of ml_dtypes, only their size.
    is_raw = array.dtype.kind == "V" and not array.dtype.names and array.itemsize == layout.dtype.itemsize
    return (
        array.view(layout.dtype)
        if is_raw and layout.dtype.isbuiltin == 2
        else array.astype(array.dtype.newbyteorder("="))
    )


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen run", description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--target", default="cpu", help="cpu (the default), gpu or reference")
    parser.add_argument("--function", metavar="F", help="needed if the file has several")
    parser.add_argument(
        "--input", action="append", type=Path, default=[], metavar="X.npy", help="once for each argument"
    )
    parser.add_argument("-o", type=Path, metavar="OUT.npz", help="save the results, as arr_0, arr_1...")
    parser.add_argument("--seed", type=natural, default=0, metavar="N", help="for the made-up arguments")
    parser.add_argument("--verify", action="store_true", help="compare with the reference, and check the gaps")
    add_project_option(parser)
    options = parser.parse_args(arguments)

    module = read_module(options)
    with working("compiling"):
        kernel = compile_function(module, options.target, options.function)
    signature, place = kernel.signature, module.place(choose_function(module, options.function).location)
    reference: Any = (
        compile_function(module, "reference", options.function) if options.verify or not options.input else None
    )
    if options.input and len(options.input) != len(signature.arguments):
        raise Error.at(
            place,
            f"{signature.name} takes {len(signature.arguments)} arguments, but --input gives {len(options.input)}",
        )
    values = list(map(load_array, options.input, signature.arguments)) or reference.sample_arguments(options.seed)
    try:
        with working("running"):
            if options.verify:
                results, faults = verify(kernel, reference, values)
            else:
                results, faults = [layout.allocate() for layout in signature.results], []
                kernel(*values, out=results)
    except (TypeError, ValueError, IndexError) as fault:
        files = (
            f"that is {path}"
            for path, layout in zip(options.input, signature.arguments, strict=False)
            if str(fault).startswith(f"{layout.name} ")
        )
        raise Error.at(place, str(fault), next(files, None)) from None
    if faults:
        raise Error(
            *(error(place, f"target {options.target} disagrees with the reference in {fault}") for fault in faults)
        )
    if options.o:
        with staged(options.o) as draft, draft.open("wb") as file:
            np.savez(file, *results)
    for layout, result in zip(signature.results, results, strict=True):
        print(f"{layout.name}: {'x'.join(map(str, (*layout.shape, layout.element)))}, strides {list(layout.strides)}")
        if not options.o:
            print(np.array2string(result, threshold=64, edgeitems=2, precision=5))
    if options.verify:
        print(f"{signature.name} on {options.target} agrees with the reference")
    return 0
