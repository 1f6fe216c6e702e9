"""`opgen.compile`, and the calling convention of what it returns."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from opgen.execution import arrays
from opgen.execution.layout import Array, Signature, signature_of
from opgen.runtime import plugins
from opgen.runtime.diagnostics import Error, suggest
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module, parse


class Kernel:
    """A compiled function. A target subclasses this, and supplies `run`."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        """Each array is in its layout, the arguments as `Layout.stored`, and no result overlaps another array."""
        raise NotImplementedError

    def allocate(self) -> list[Array]:
        """Memory for the results."""
        return [layout.allocate() for layout in self.signature.results]

    def __call__(self, *values: Any, out: Any = None) -> Any:
        """The result, or a tuple of them. With `out` (an array, or one for each result), they are written there."""
        signature = self.signature
        if len(values) != len(signature.arguments):
            raise TypeError(f"{signature.name} takes {len(signature.arguments)} arguments, not {len(values)}")
        arguments = list(map(arrays.argument, values, signature.arguments))
        if out is None:
            results = self.allocate()
            self.run(arguments, results)
            model = next(filter(arrays.is_torch, values), None)
            returned = (
                results if model is None else [moved(arrays.to_torch(result), model.device) for result in results]
            )
        else:
            returned = list(out) if isinstance(out, tuple | list) else [out]
            self.run_into(arguments, returned)
        return returned[0] if len(returned) == 1 else tuple(returned)

    def run_into(self, arguments: list[Array], out: list[Any]) -> None:
        layouts = self.signature.results
        if len(out) != len(layouts):
            raise ValueError(f"`out` must hold {len(layouts)} arrays, not {len(out)}")
        results = list(map(arrays.destination, out, layouts))
        for i, result in enumerate(results):
            if any(np.may_share_memory(result, other) and np.shares_memory(result, other) for other in results[:i]):
                raise ValueError(f"`out` for {layouts[i].name} overlaps that of an earlier result")
        for i, (argument, layout) in enumerate(zip(arguments, self.signature.arguments, strict=True)):
            if any(np.may_share_memory(argument, result) for result in results):
                arguments[i] = layout.stored.allocate()
                arguments[i][...] = argument
        self.run(arguments, results)


def moved(tensor: Any, device: Any) -> Any:
    """`tensor` on `device`, with the same strides."""
    if tensor.device == device:
        return tensor
    return tensor.new_empty_strided(tensor.shape, tensor.stride(), device=device).copy_(tensor)


class Target(Protocol):
    """What an `opgen.targets` entry point names."""

    def compile(self, function: ir.OpView, signature: Signature, module: Module) -> Kernel:
        """Raises `Refusal` at an op that it cannot run. It leaves `module` as it was."""


def functions_of(module: Module) -> dict[str, ir.OpView]:
    """The functions that have bodies, in nested modules too."""
    found, pending = {}, list(module.ir.body.operations)
    while pending:
        op = pending.pop(0)
        if op.operation.name == "builtin.module":
            pending[:0] = op.regions[0].blocks[0].operations
        elif op.operation.name == "func.func" and len(op.regions[0].blocks):
            found[op.attributes["sym_name"].value] = op
    if not found:
        raise Error.at(None, f"{module.source.name} defines no function")
    return found


def choose_function(module: Module, name: str | None) -> ir.OpView:
    functions = functions_of(module)
    if name is None and len(functions) > 1:
        raise Error.at(None, f"{module.source.name} defines several functions; choose one of {', '.join(functions)}")
    name = next(iter(functions)) if name is None else name.removeprefix("@")
    if name not in functions:
        raise Error.at(None, f"{module.source.name} defines no function '{name}'", suggest(name, functions))
    return functions[name]


def compile_function(module: Module, target: str, function: str | None) -> Kernel:
    backend: Target = plugins.find("targets", target)
    chosen = choose_function(module, function)
    with module.reporting():
        kernel = backend.compile(chosen, signature_of(chosen), module)
    return kernel


def compile(source: str | Path | Module | ir.Module, target: str = "cpu", function: str | None = None) -> Kernel:
    """Compile a function of MLIR text, of a file or of a module. `function` is needed only if there are several."""
    module = parse(source)
    module.issue_warnings()
    return compile_function(module, target, function)
