"""The only module that imports the MLIR bindings."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir, _mlirDialectsIRDL
from torch_mlir.passmanager import PassManager

__all__ = ["PassManager", "ir", "jit", "load_irdl", "register_views"]

load_irdl = _mlirDialectsIRDL.load_dialects


def register_views(namespace: str, views: list[type]) -> None:
    """Make the bindings wrap the dialect's ops in `views`."""
    # Until this name is in sys.modules, the bindings retry importing it each time they wrap an op.
    sys.modules.setdefault(f"torch_mlir.dialects.{namespace}", ModuleType(namespace))
    dialect = type(namespace, (ir.Dialect,), {"DIALECT_NAMESPACE": namespace})
    for view in views:
        _mlir.register_operation(dialect, replace=True)(view)


def jit(module: ir.Module) -> Any:
    """Compile a module of the LLVM dialect for this machine."""
    return importlib.import_module("torch_mlir.execution_engine").ExecutionEngine(module, opt_level=3)
