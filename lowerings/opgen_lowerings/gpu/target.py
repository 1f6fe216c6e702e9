"""The `gpu` target: emits a module of kernels, and for `opgen.compile` also loads it."""

from __future__ import annotations

import hashlib
import linecache
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opgen.execution.arrays import bits, to_numpy, to_torch
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Layout, Signature
from opgen.execution.timing import Timing, host_seconds
from opgen.runtime.diagnostics import Error
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.fusion.joins import with_chains, with_siblings
from opgen_lowerings.fusion.kernels import Plan
from opgen_lowerings.fusion.work import work
from opgen_lowerings.gpu.architectures import Architecture, architecture
from opgen_lowerings.gpu.kernels import attention, scatter
from opgen_lowerings.gpu.module import emit_module
from opgen_lowerings.gpu.steps import Retile


def planned(function: ir.OpView, signature: Signature) -> Plan:
    whole = plan(function, signature, attention.WIDEST_HEAD, scatter.LONGEST_PATCH)
    return with_siblings(with_chains(whole, attention.chain_pays))


def load(source: str) -> dict[str, Any]:
    """Run an emitted module. Triton reads the source of its kernels back through `linecache`."""
    file = f"opgen-{hashlib.sha256(source.encode()).hexdigest()[:16]}.py"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names: dict[str, Any] = {"__name__": "opgen_kernels"}
    exec(compile(source, file, "exec"), names)
    return names


@cache
def adjust_interpreter() -> None:
    import triton
    from triton.runtime import interpreter

    # It would spend half its time on tests for overflow, whose outcome only its debug mode looks at.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)

    def with_loop_limits(tensor: type, scope: Any) -> None:
        """Triton 3.6 takes `int` of an array of one element for a loop's limit, which NumPy 2.4 refuses."""
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda x: int(x.handle.data.item()))

    if triton.__version__.startswith("3.6."):
        patch, interpreter._patch_lang_tensor = interpreter._patch_lang_tensor, with_loop_limits


def device_and_architecture() -> tuple[str, Architecture]:
    if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
        raise Error.at(None, f"the gpu target needs {' and '.join(missing)}", "install opgen with its `gpu` extra")
    import torch
    import triton

    if triton.knobs.runtime.interpret:
        adjust_interpreter()
        return "cpu", architecture(None)._replace(processors=4, is_real=False)  # few and large tiles are quickest
    if not torch.cuda.is_available():
        raise Error.at(
            None,
            "the gpu target needs a GPU, and torch finds none",
            "with TRITON_INTERPRET=1, its kernels run slowly on the CPU",
        )
    target = triton.runtime.driver.active.get_current_target()
    return "cuda", architecture(f"sm_{target.arch}" if target.backend == "cuda" else target.arch)


def memory_of(array: Array, layout: Layout) -> Array:
    """All that lies between the first element and the last."""
    return as_strided(bits(array), (layout.span,), (array.itemsize,))


@contextmanager
def running() -> Iterator[None]:
    """Keeps the interpreter's NumPy quiet, and gives a device's failed assertion its meaning."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            yield
    except RuntimeError as fault:
        if "device-side assert" in str(fault):
            raise IndexError("an index is out of range: the GPU's assertion above names the op") from None
        raise


class GpuKernel(Kernel):
    """`source` is the emitted module. Tensors on the GPU go straight to it; other arrays are copied there and back."""

    def __init__(self, function: ir.OpView, signature: Signature, module: Module, retile: Retile | None = None) -> None:
        super().__init__(signature)
        self.device, chip = device_and_architecture()
        self.source, [own], self.kernels = emit_module([planned(function, signature)], chip, retile)
        self.names = load(self.source)
        self.function, self.inner = self.names[own], self.names[f"_{own}".upper()]
        self.count = len(signature.arguments)

    def __call__(self, *values: Any, out: Any = None) -> Any:
        first = values[0] if values else out[0] if isinstance(out, tuple | list) and out else out
        if getattr(first, "is_cuda", False) and len(values) == self.count:
            return self.inner.call(values, out)
        return super().__call__(*values, out=out)

    def uploaded(self, arrays: Sequence[Array], layouts: Iterable[Layout]) -> list[Any]:
        return [
            to_torch(memory_of(array, layout).copy().view(layout.dtype))
            .to(self.device)
            .as_strided(layout.shape, layout.strides)
            for array, layout in zip(arrays, layouts, strict=True)
        ]

    def timings(self, arguments: Sequence[Array], results: Sequence[Array]) -> list[Timing]:
        """On a GPU each run starts with an empty L2 cache, and the kernels are those that tuning chose."""
        from opgen_lowerings.gpu.prelude.tuning import device_seconds

        inputs, found = self.uploaded(arguments, (layout.stored for layout in self.signature.arguments)), []
        with running():
            self.function(*inputs)
            [(device, schedule)] = self.inner.schedules.items()
            held = [operand.as_held(x) for operand, x in zip(self.inner.arguments, inputs, strict=True)]
            memory = self.inner.trial_memory(device, held)
            for launcher, _ in schedule.launchers:
                call = partial(self.names["Schedule"](device, [launcher], list(memory), {}).run, list(memory.values()))
                name = launcher.kernel.__name__
                seconds = host_seconds(call) if self.device == "cpu" else device_seconds(call, milliseconds=40)
                found.append(Timing(name.removeprefix("_"), seconds, *work(self.kernels[name])))
        return found

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        inputs = self.uploaded(arguments, (layout.stored for layout in self.signature.arguments))
        outputs = self.uploaded(results, self.signature.results)
        before = [memory_of(*pair).copy() for pair in zip(results, self.signature.results, strict=True)]
        with running():
            self.function(*inputs, out=outputs)
            found = [
                to_numpy(x.as_strided((layout.span,), (1,)))
                for x, layout in zip(outputs, self.signature.results, strict=True)
            ]
        # Whatever the kernels changed is copied back, and no more: a gap that they wrote would show.
        for array, layout, old, new in zip(results, self.signature.results, before, found, strict=True):
            np.copyto(memory_of(array, layout), bits(new), where=bits(new) != old)


class GpuTarget:
    compile = GpuKernel

    def source(self, functions: Sequence[tuple[ir.OpView, Signature]], module: Module, arch: str | None) -> str:
        return emit_module([planned(*function) for function in functions], architecture(arch)).source


TARGET = GpuTarget()
