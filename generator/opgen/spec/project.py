"""Reads the opdefs/ folder of a project."""

from __future__ import annotations

import keyword
import re
from dataclasses import replace
from pathlib import Path

from opgen.rules.checks import HOOK
from opgen.rules.syntax import checked_name
from opgen.runtime.context import is_native
from opgen.runtime.diagnostics import Error, Source
from opgen.spec import schema
from opgen.spec.availability import Tables
from opgen.spec.model import Dialect, Op
from opgen.spec.resolve import OpResolver, prose, resolve_declared
from opgen.spec.source import Faults, Text
from opgen.spec.vocabulary import Vocabulary


def spec_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml") and path.name[0] != ".")


def read_project(root: Path) -> list[Dialect]:
    """Raises one `Error` with all the faults found."""
    opdefs, faults = root / "opdefs", Faults()
    if not opdefs.is_dir():
        raise Error.at(None, f"there is no opdefs folder in {root.resolve()}")
    libraries, dialects = [], []
    for path in spec_files(opdefs):
        with faults.kept():
            libraries.append(schema.read(source_of(path, root), schema.Library))
    faults.raise_any()
    for folder in sorted(path for path in opdefs.iterdir() if path.is_dir() and spec_files(path)):
        with faults.kept():
            dialects.append(read_dialect(folder, root, libraries))
    faults.raise_any()
    return dialects


def source_of(path: Path, root: Path) -> Source:
    return Source.read(path, path.relative_to(root).as_posix())


def read_dialect(folder: Path, root: Path, libraries: list[schema.Library]) -> Dialect:
    faults, files = Faults(), spec_files(folder)
    head = next((path for path in files if path.stem == "dialect"), None)
    if head is None:
        raise Error.at(None, f"opdefs/{folder.name} has no dialect.yaml", "it needs only the line `version: 1`")
    name = Text.of(folder.name, source_of(head, root), 0)
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or keyword.iskeyword(name):
        raise name.fault(f"the folder name '{name}' cannot name a dialect", "use lower-case letters, digits and _")
    with faults.kept():
        spec = schema.read(name.source, schema.Dialect)
    specs: dict[Text, schema.Op] = {}
    for path in files:
        with faults.kept():
            for key, written in schema.read(source_of(path, root), schema.Ops).root.items() if path != head else ():
                if key in specs:
                    first = next(other for other in specs if other == key)
                    raise key.fault(f"'{key}' is declared twice", f"it is first declared at {first.place()}")
                specs[key] = written
    faults.raise_any()

    check_nativeness(name, spec, specs)
    vocabulary = Vocabulary(libraries, spec)
    for target in spec.directives.values():
        if not HOOK.fullmatch(target):
            raise target.fault("a directive is written as package.module:object")
    vocabulary.add_scalar_aliases()
    declared = [
        resolve_declared(key, item, sigil + name, vocabulary)
        for sigil, items in (("!", spec.types), ("#", spec.attributes))
        for key, item in items.items()
    ]
    ops: dict[str, Op] = {}
    for key in specs:
        with faults.kept():
            if not specs[key].abstract:
                op = OpResolver(key, specs, name, vocabulary).resolve(spec.directives)
                if (other := ops.setdefault(op.view.lower(), op)) is not op:
                    raise key.fault(f"'{key}' and '{other.name}' would have the same names in Python")
    faults.raise_any()
    terminators = {op.full_name for op in ops.values() if "terminator" in op.native and not op.results}
    for region in (region for op in ops.values() for region in op.regions):
        if region.terminator and region.terminator not in terminators:
            raise region.name.fault(
                f"'{region.terminator}' needs the trait Terminator, and no results, to end a region"
            )
    targets = tuple(dict.fromkeys(map(checked_name, spec.targets)))
    directives = {str(key): str(path) for key, path in spec.directives.items()}
    for op in ops.values():
        if op.table and not spec.availability:
            raise op.name.fault(f"{op.name} has a table, so dialect.yaml needs `availability`")
    availability = Tables(spec.availability, name).resolve(ops.values()) if spec.availability else None
    models = tuple(replace(op, checks=()) if spec.native else op for op in ops.values())
    return Dialect(
        name, prose(spec.summary), targets, vocabulary.constants, tuple(declared), models, directives, spec.native,
        availability,
    )  # fmt: skip


def check_nativeness(name: Text, spec: schema.Dialect, ops: dict[Text, schema.Op]) -> None:
    if is_native(name) and not spec.native:
        raise name.fault(
            f"MLIR already has a dialect called '{name}'", "rename the folder, or describe that one with `native: true`"
        )
    if spec.native:
        if not is_native(name):
            raise name.fault(f"MLIR has no dialect called '{name}'")
        written = [*spec.types, *spec.attributes, *spec.targets]
        for key in written + [key for key, op in ops.items() if op.rules or op.format or op.compute]:
            raise key.fault("a native dialect has its own types, attributes, rules, formats and lowerings")
