"""TableGen for people who write Python: MLIR dialects from YAML, with the means to verify, lower and run them.

Each name here is imported on first use, so that a command loads only what it needs.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opgen.execution.kernel import Kernel, compile
    from opgen.runtime.context import context, load_dialect
    from opgen.runtime.decoding import traits_of
    from opgen.runtime.diagnostics import Error
    from opgen.runtime.module import Module, parse, to_text
    from opgen.runtime.passes import run_passes
    from opgen.runtime.plugins import load_project

__all__ = ["Error", "Kernel", "Module", "compile", "context", "load_dialect", "load_project", "parse", "run_passes"]
__all__ += ["to_text", "traits_of"]

HOMES = {
    "execution.kernel": ("Kernel", "compile"),
    "runtime.context": ("context", "load_dialect"),
    "runtime.decoding": ("traits_of",),
    "runtime.diagnostics": ("Error",),
    "runtime.module": ("Module", "parse", "to_text"),
    "runtime.passes": ("run_passes",),
    "runtime.plugins": ("load_project",),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for home, names in HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"opgen.{home}"), name)
    raise AttributeError(f"module 'opgen' has no attribute '{name}'")
