"""The `gpu` target: emits a module of kernels, and for `opgen.compile` also loads it."""

from __future__ import annotations

import hashlib
import linecache
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opgen.execution.arrays import bits, to_numpy, to_torch
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Layout, Signature
from opgen.runtime.diagnostics import Error
from opgen.runtime.mlir import ir
from opgen.runtime.module import Module
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.gpu.architectures import Architecture, architecture
from opgen_lowerings.gpu.module import Retile, module_text


def load(source: str) -> dict[str, Any]:
    """Run an emitted module. Triton reads the source of its kernels back through `linecache`."""
    file = f"opgen-{hashlib.sha256(source.encode()).hexdigest()[:16]}.py"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names: dict[str, Any] = {"__name__": "opgen_kernels"}
    exec(compile(source, file, "exec"), names)
    return names


def device_and_architecture() -> tuple[str, Architecture]:
    if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
        raise Error.at(None, f"the gpu target needs {' and '.join(missing)}", "install opgen with its `gpu` extra")
    import torch
    import triton

    if triton.knobs.runtime.interpret:
        return "cpu", architecture(None)._replace(processors=4)  # few and large tiles are quickest to interpret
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


class GpuKernel(Kernel):
    """`source` is the emitted module. Tensors on the GPU go straight to it; other arrays are copied there and back."""

    def __init__(self, function: ir.OpView, signature: Signature, module: Module, retile: Retile | None = None) -> None:
        super().__init__(signature)
        self.device, chip = device_and_architecture()
        self.source, [own] = module_text([plan(function, signature, fuses_attention=True)], chip, retile)
        self.function = load(self.source)[own]

    def __call__(self, *values: Any, out: Any = None) -> Any:
        first = values[0] if values else out[0] if isinstance(out, tuple | list) and out else out
        if getattr(first, "is_cuda", False) and len(values) == len(self.signature.arguments):
            return self.function(*values, out=out)
        return super().__call__(*values, out=out)

    def run(self, arguments: Sequence[Array], results: Sequence[Array]) -> None:
        def upload(array: Array, layout: Layout) -> Any:
            memory = to_torch(memory_of(array, layout).copy().view(layout.dtype)).to(self.device)
            return memory.as_strided(layout.shape, layout.strides)

        inputs = [
            upload(array, layout.stored) for array, layout in zip(arguments, self.signature.arguments, strict=True)
        ]
        outputs = list(map(upload, results, self.signature.results))
        before = [memory_of(*pair).copy() for pair in zip(results, self.signature.results, strict=True)]
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                self.function(*inputs, out=outputs)
            found = [
                to_numpy(x.as_strided((layout.span,), (1,)))
                for x, layout in zip(outputs, self.signature.results, strict=True)
            ]
        except RuntimeError as fault:
            if "device-side assert" in str(fault):
                raise IndexError("an index is out of range: the GPU's assertion above names the op") from None
            raise
        # Whatever the kernels changed is copied back, and no more: a gap that they wrote would show.
        for array, layout, old, new in zip(results, self.signature.results, before, found, strict=True):
            np.copyto(memory_of(array, layout), bits(new), where=bits(new) != old)


class GpuTarget:
    compile = GpuKernel

    def source(self, functions: Sequence[tuple[ir.OpView, Signature]], module: Module, arch: str | None) -> str:
        return module_text([plan(*function, fuses_attention=True) for function in functions], architecture(arch))[0]


TARGET = GpuTarget()
