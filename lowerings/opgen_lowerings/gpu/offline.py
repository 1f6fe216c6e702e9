"""Compiles and launches emitted kernels for a GPU that is not there, to look at their code and at the host's work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opgen.execution.kernel import choose_function
from opgen.execution.layout import signature_of
from opgen.runtime.module import parse
from opgen_lowerings.gpu.architectures import architecture
from opgen_lowerings.gpu.module import emit_module
from opgen_lowerings.gpu.steps import Retile
from opgen_lowerings.gpu.target import load, planned


class StandIn:
    """Takes the place of Triton's driver for the rest of the process, in which TRITON_INTERPRET must not be set.
    Tensors on the CPU pass for those on a GPU, and a launch is a call of `launch` with the launcher's arguments."""

    def __init__(self, arch: str, launch: Callable[..., object] = lambda *_: None) -> None:
        from triton.backends.compiler import GPUTarget
        from triton.runtime import driver

        chip = architecture(arch)
        target = GPUTarget("cuda", int(arch[3:].rstrip("a")), 32) if chip.is_nvidia else GPUTarget("hip", arch, 64)
        self.utils, self.stream = self, 0
        self.get_current_target = lambda: target
        self.get_current_device = lambda: -1
        self.set_current_device: Callable[[int], object] = lambda _: None
        self.get_current_stream = lambda _: self.stream
        self.get_device_properties = lambda _: dict(
            max_shared_mem=chip.shared_bytes, multiprocessor_count=chip.processors
        )
        self.launcher_cls = lambda *_: launch
        self.load_binary = lambda name, *_: (None, name, 0, 0, 1024)
        driver.set_active(self)


def emit(mlir: str, arch: str = "sm_90", retile: Retile | None = None) -> tuple[str, str]:
    """The module for a file's only function, and that function's name in it."""
    module = parse(mlir)
    function = choose_function(module, None)
    with module.reporting():
        source, [name], _ = emit_module([planned(function, signature_of(function))], architecture(arch), retile)
    return source, name


def loaded(mlir: str, arch: str = "sm_90", retile: Retile | None = None) -> tuple[dict[str, Any], Any]:
    """The names of the module, and the `Function` behind its only function, which takes tensors on the CPU."""
    source, name = emit(mlir, arch, retile)
    names = load(source)
    names["DEVICE_TYPE"] = "cpu"
    return names, names[f"_{name}".upper()]


def compiled_steps(
    mlir: str, arch: str = "sm_90", retile: Retile | None = None, candidates: slice = slice(1)
) -> list[list[list[Any]]]:
    """For each step and each of those candidates, Triton's compiled form of each kernel. It installs a `StandIn`."""
    import torch

    StandIn(arch)
    function, device = loaded(mlir, arch, retile)[1], torch.device("meta")
    memory = function.trial_memory(device, [x.as_held(x.allocate(device)) for x in function.arguments])
    return [
        [
            [launcher.dispatch(1, memory, only_compile=True) for launcher in candidate]
            for candidate in getattr(step, "candidates", [[step]])[candidates]
        ]
        for step in function.steps
    ]
