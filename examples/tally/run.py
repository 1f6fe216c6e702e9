"""Runs a tally function through LLVM's JIT: python run.py FILE FUNCTION NUMBER..."""

import argparse
import ctypes
from pathlib import Path

import opgen
from opgen.runtime.mlir import jit

PIPELINE = "canonicalize, tally-to-scf, arith-expand, convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts"


def run(file: Path, function: str, *numbers: int) -> int:
    """The function takes and returns numbers."""
    module = opgen.parse(file)
    signatures = {op.attributes["sym_name"].value: op.attributes["function_type"].value for op in module.ir.body}
    if function not in signatures or (len(signatures[function].inputs), len(signatures[function].results)) != (
        len(numbers),
        1,
    ):
        raise opgen.Error.at(None, f"{file} has no function {function} from {len(numbers)} numbers to one")
    opgen.run_passes(module, PIPELINE)
    engine = jit(module.ir)
    cells = [ctypes.c_int64(n) for n in (*numbers, 0)]
    pointers = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup(function))(pointers)
    return cells[-1].value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("function")
    parser.add_argument("numbers", type=int, nargs="*")
    options = parser.parse_args()
    try:
        opgen.load_project(Path(__file__).parent)
        print(run(options.file, options.function, *options.numbers))
    except (opgen.Error, OSError) as fault:
        raise SystemExit(fault) from None
