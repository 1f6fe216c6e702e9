"""Compiles emitted kernels for a GPU that is not there, to look at their code."""

from __future__ import annotations

from typing import Any

from opgen.execution.kernel import choose_function
from opgen.execution.layout import signature_of
from opgen.runtime.module import parse
from opgen_lowerings.fusion.fuse import plan
from opgen_lowerings.gpu.architectures import architecture
from opgen_lowerings.gpu.module import Retile, module_text
from opgen_lowerings.gpu.target import load


def emit(mlir: str, arch: str = "sm_90", retile: Retile | None = None) -> tuple[str, str]:
    """The module for a file's only function, and that function's name in it."""
    module = parse(mlir)
    function = choose_function(module, None)
    with module.reporting():
        source, [name] = module_text(
            [plan(function, signature_of(function), fuses_attention=True)], architecture(arch), retile
        )
    return source, name


def compiled_kernels(mlir: str, arch: str = "sm_90", retile: Retile | None = None) -> list[Any]:
    """Triton's compiled form of each kernel, in launch order. TRITON_INTERPRET must not be set."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    names, compiled = load(emit(mlir, arch, retile)[0]), []
    target = GPUTarget("cuda", int(arch[3:].rstrip("a")), 32) if arch.startswith("sm_") else GPUTarget("hip", arch, 64)

    def launch(launcher: Any, device: Any, *arguments: Any) -> None:
        signature = dict(zip(launcher.kernel.arg_names, map(mangle_type, arguments), strict=True))
        aligned = {
            (i,): [["tt.divisibility", 16]]
            for i, argument in enumerate(arguments)
            if isinstance(argument, torch.Tensor)
        }
        source = triton.compiler.ASTSource(launcher.kernel, signature, attrs=aligned)
        compiled.append(triton.compile(source, target, launcher.options | {"sanitize_overflow": False}))

    names.get("Launcher", type("Unused", (), {})).__call__ = launch
    [function] = [value for value in names.values() if isinstance(value, names["Function"])]
    device = torch.device("meta")
    function.launch(
        device, *(operand.allocate(device).view(operand.held) for operand in (*function.arguments, *function.results))
    )
    return compiled
