"""`--check-availability` and `--print-availability`, for every dialect whose spec has tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from opgen.runtime import plugins
from opgen.runtime.availability import Availability, Target, listing
from opgen.runtime.decoding import types_of
from opgen.runtime.functions import element_of
from opgen.runtime.lowering import nested
from opgen.runtime.mlir import ir
from opgen.runtime.verifier import report

SETTING = re.compile(r'(version|profiles|extensions) = (\[[^]]*\]|"[^"]*"|[\w.]+)')
NAME = re.compile(r"[\w.-]+")


def tabled(module: ir.Module) -> Iterator[tuple[ir.Operation, str, Availability]]:
    """Each op that has a table, with its dialect."""
    installed = plugins.names("dialects")

    @cache
    def availability(dialect: str) -> Availability | None:
        return plugins.find("dialects", dialect).availability if dialect in installed else None

    for op in nested(module.operation):
        dialect = op.name.partition(".")[0]
        if (found := availability(dialect)) and op.name in found.tables:
            yield op, dialect, found


def check_availability(
    module: ir.Module,
    dialect: str = "",
    version: str | None = None,
    profiles: str | None = None,
    extensions: str | None = None,
) -> None:
    """The target is the nearest DIALECT.target_env attribute, or else the spec's default. Options replace its parts."""
    options = {"version": version, "profiles": profiles, "extensions": extensions}

    @cache
    def target_in(scope: ir.Operation, name: str) -> Target | None:
        """None if it is not a valid one."""
        stated = scope.attributes.get(f"{name}.target_env")
        if stated is None and scope.parent is not None:
            return target_in(scope.parent, name)
        availability: Availability = plugins.find("dialects", name).availability
        settings = dict(SETTING.findall(str(stated))) | {key: x for key, x in options.items() if x is not None}
        default = availability.default
        target = Target(
            settings.get("version", default.version).strip('"'),
            tuple(NAME.findall(settings["profiles"])) if "profiles" in settings else default.profiles,
            tuple(NAME.findall(settings["extensions"])) if "extensions" in settings else default.extensions,
        )
        if fault := next(availability.target_faults(target), None):
            report(scope.location, fault)
        return None if fault else target

    if dialect:
        plugins.find("dialects", dialect)
    for op, name, availability in tabled(module):
        if dialect in ("", name) and (target := target_in(op.parent, name)):
            elements = tuple(map(element_of, types_of([*op.operands, *op.results])))
            if fault := availability.fault(op.name, elements, target):
                report(op.location, f"'{op.name}' op {fault}")


def print_availability(module: ir.Module) -> None:
    for op, _, availability in tabled(module):
        for what, names in availability.mentioned(op.name).items():
            print(f"{op.name} {what}: [{f' {listing(names)}' * bool(names)} ]", flush=True)
