"""Finds dialects, passes and targets: through entry points, and in the projects that were loaded by path."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from opgen.runtime.diagnostics import Error, suggest

Group = Literal["dialects", "passes", "targets"]
GROUPS: tuple[Group, ...] = ("dialects", "passes", "targets")
OWN_PASSES = {
    "apply-rewrites": "opgen.runtime.rewriting:apply_rewrites",
    "check-availability": "opgen.runtime.availability_passes:check_availability",
    "print-availability": "opgen.runtime.availability_passes:print_availability",
}


@cache
def catalogue() -> dict[Group, dict[str, str]]:
    """For each group, the `module:attribute` of each name."""
    found = entry_points()
    known = {group: {point.name: point.value for point in found.select(group=f"opgen.{group}")} for group in GROUPS}
    return known | {"passes": OWN_PASSES | known["passes"]}


def names(group: Group) -> list[str]:
    return sorted(catalogue()[group])


def find(group: Group, name: str) -> Any:
    known = catalogue()[group]
    if name not in known:
        raise Error.at(None, f"'{name}' is not among the {group}: {', '.join(names(group))}", suggest(name, known))
    return pkgutil.resolve_name(known[name])


def load_project(folder: str | Path) -> None:
    """Use a project that is not installed. Its dialects replace installed ones of the same name."""
    import tomllib

    root = Path(folder).resolve()
    packages = sorted(path.parent for path in root.glob("generated/opgen_dialects/*/__init__.py"))
    if not packages:
        raise Error.at(None, f"{folder} holds no generated dialect", "run `opgen build` there first")
    for package in packages:
        module = f"opgen_dialects.{package.name}"
        if module in sys.modules and Path(str(sys.modules[module].__file__)).resolve().parent != package:
            raise Error.at(None, f"another '{package.name}' dialect is in use", "load the project before any use")
        catalogue()["dialects"][package.name] = f"{module}:DIALECT"
    sys.path[:0] = [str(root / "generated"), str(root / "lowerings")]
    importlib.invalidate_caches()
    if (settings := root / "pyproject.toml").exists():
        try:
            points = tomllib.loads(settings.read_text("utf-8-sig")).get("project", {}).get("entry-points", {})
        except ValueError as fault:
            raise Error.at(None, f"{settings}: {fault}") from None
        for group in GROUPS:
            catalogue()[group] |= points.get(f"opgen.{group}", {})
