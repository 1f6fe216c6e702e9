"""What kernels need to know of a GPU."""

from __future__ import annotations

import re
from typing import NamedTuple

from opgen.runtime.diagnostics import Error


class Architecture(NamedTuple):
    name: str
    processors: int
    """Of a typical chip. Tile choice uses it; grids use the real number."""
    shared_bytes: int
    has_tma: bool = False
    is_real: bool = True
    """False for Triton's interpreter, where nothing is worth timing."""

    @property
    def is_nvidia(self) -> bool:
        return self.name.startswith("sm_")


def architecture(name: str | None) -> Architecture:
    name = name or "sm_90"
    if re.fullmatch(r"gfx[0-9a-f]{3,4}", name):
        return Architecture(name, 304, 65536)
    if not (match := re.fullmatch(r"sm_(\d{2,3})a?", name)) or int(match[1]) < 80:
        raise Error.at(None, f"unknown architecture '{name}'", "give sm_80 or later, or an AMD one such as gfx942")
    if 90 <= int(match[1]) < 120:
        return Architecture(name, 132, 232448, has_tma=True)
    return Architecture(name, 108, 166912 if match[1] == "80" else 101376)
