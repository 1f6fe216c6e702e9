"""The `opgen` command. Exit status: 0, 1 for bad input, 2 for bad usage."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from opgen.runtime.diagnostics import Error, suggest

COMMANDS = {
    "init": "start a project for a dialect of your own",
    "build": "regenerate the project in this folder from its opdefs/",
    "opt": "parse, verify, transform and print MLIR, as mlir-opt does",
    "run": "run a function on the CPU, a GPU or the reference",
    "compile": "write a function's GPU kernels as a Python module",
    "bench": "time a function, kernel by kernel",
    "import": "turn a dialect's ODS (.td) into specs",
    "export": "write a dialect as IRDL, for mlir-opt --irdl-file",
}
USAGE = "usage: opgen COMMAND [--help | ARGUMENTS]\n\n" + "".join(
    f"  {name:9}{text}\n" for name, text in COMMANDS.items()
)


def script() -> None:
    """Exits without taking MLIR's objects apart, which for a large module is a tenth of the run."""
    gc.set_threshold(100_000)  # commands make many small objects that last, and collecting among them finds little
    status = main()
    if sys.argv[1:2] == ["opt"]:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if command in ("-h", "--help"):
        print(USAGE, end="")
        return 0
    if command == "--version" or (command in COMMANDS and arguments in (["--version"], ["-version"])):
        print("opgen", importlib.import_module("importlib.metadata").version("opgen"))
        return 0
    if command not in COMMANDS:
        problem = (
            f"error: unknown command '{command}'; {suggest(command, COMMANDS) or 'see above'}\n" if command else ""
        )
        sys.stderr.write(USAGE + problem)
        return 2
    try:
        status: int = importlib.import_module(f"opgen.cli.{command}").main(arguments)
        sys.stdout.flush()
        return status
    except Error as fault:
        print(fault, file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as fault:
        print(f"error: {fault.filename}: {fault.strerror}" if fault.filename else f"error: {fault}", file=sys.stderr)
    except MemoryError as fault:
        print(f"error: out of memory: {fault}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
