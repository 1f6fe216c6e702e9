"""Reads the opdefs/ folder of a project."""

from __future__ import annotations

import keyword
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from opgen.rules.checks import HOOK
from opgen.rules.syntax import checked_name
from opgen.runtime.context import is_native
from opgen.runtime.diagnostics import Error, Source
from opgen.spec import schema
from opgen.spec.availability import Tables
from opgen.spec.declared import prose, resolve_declared, resolve_enum
from opgen.spec.interfaces import methods, resolve_interface
from opgen.spec.model import Dialect, Op
from opgen.spec.resolve import OpResolver
from opgen.spec.rewrites import RewriteResolver, resolve_fold
from opgen.spec.source import Faults, Text
from opgen.spec.vocabulary import Vocabulary, class_name

STANDARD = Path(__file__).parents[1] / "standard.yaml"


def spec_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml") and path.name[0] != ".")


def read_project(root: Path) -> list[Dialect]:
    """Raises one `Error` with all the faults found."""
    opdefs, faults = root / "opdefs", Faults()
    if not opdefs.is_dir():
        raise Error.at(None, f"there is no opdefs folder in {root.resolve()}")
    libraries: list[schema.Library] = []
    dialects = []
    for path in spec_files(opdefs):
        with faults.kept():
            libraries += with_includes(schema.read(source_of(path, root), schema.Library), (path,), root)
    faults.raise_any()
    for folder in sorted(
        path for path in opdefs.iterdir() if path.is_dir() and path.name[0] not in "._" and spec_files(path)
    ):
        with faults.kept():
            dialects.append(read_dialect(folder, root, libraries))
    faults.raise_any()
    return dialects


def source_of(path: Path, root: Path) -> Source:
    return Source.read(path, "<standard>" if path == STANDARD else Path(os.path.relpath(path, root)).as_posix())


def with_includes(library: schema.Library, chain: tuple[Path, ...], root: Path) -> list[schema.Library]:
    """All that a library includes, and then itself. `chain` is the files that lead to it, and its own."""
    found = []
    for name in library.include:
        path = STANDARD if name == "standard" else chain[-1].parent / name
        if not os.path.isfile(path):
            raise name.fault(f"there is no file '{name}' to include", "give `standard`, or a path from this file")
        if any(path.samefile(other) for other in chain):
            raise name.fault(f"`include` goes round in a circle: {' -> '.join(each.name for each in (*chain, path))}")
        found += with_includes(schema.read(source_of(path, root), schema.Library), (*chain, path), root)
    return [*found, library]


def is_dialect_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name)) and not keyword.iskeyword(name)


def read_dialect(folder: Path, root: Path, libraries: list[schema.Library]) -> Dialect:
    faults, files = Faults(), spec_files(folder)
    head = next((path for path in files if path.stem == "dialect"), None)
    if head is None:
        raise Error.at(None, f"opdefs/{folder.name} has no dialect.yaml", "it needs only the line `version: 1`")
    name = Text.of(folder.name, source_of(head, root), 0)
    if not is_dialect_name(name):
        raise name.fault(f"the folder name '{name}' cannot name a dialect", "use lower-case letters, digits and _")
    with faults.kept():
        spec = schema.read(name.source, schema.Dialect)
        libraries = [*libraries, *with_includes(spec, (head,), root)]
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
    vocabulary = Vocabulary(libraries, name)
    for target in spec.directives.values():
        if not HOOK.fullmatch(target):
            raise target.fault("a directive is written as package.module:object")
    vocabulary.add_scalar_sets({class_name(key) for key in (*spec.types, *spec.attributes)})
    declared = [
        item for items in faults.each(partial(resolve_enum, vocabulary=vocabulary), spec.enums) for item in items
    ]
    for sigil, items in (("!", spec.types), ("#", spec.attributes)):
        declared += faults.each(partial(resolve_declared, sigil=sigil, vocabulary=vocabulary), items)
    faults.raise_any()
    for i, item in enumerate(declared):
        if item.full_name in (other.full_name for other in declared[:i]):
            raise item.name.fault(f"'{item.full_name}' is declared twice")
    ops: dict[str, Op] = {}
    for key in specs:
        with faults.kept():
            if not specs[key].abstract:
                op = OpResolver(key, specs, vocabulary).resolve(spec.directives)
                if (other := ops.setdefault(op.view.lower(), op)) is not op:
                    raise key.fault(f"'{key}' and '{other.name}' would have the same names in Python")
    faults.raise_any()
    terminators = {
        op.full_name
        for op in ops.values()
        if "terminator" in op.native and not (op.results or op.successors or op.regions)
    }
    for region in (region for op in ops.values() for region in op.regions):
        if region.terminator and region.terminator not in terminators:
            raise region.name.fault(
                f"'{region.terminator}' needs the trait Terminator, and no results, to end a region"
            )
    targets = tuple(dict.fromkeys(map(checked_name, spec.targets)))
    directives = {str(key): str(path) for key, path in spec.directives.items()}
    for op in ops.values():
        if op.written.availability and not spec.availability:
            raise op.name.fault(f"{op.name} has a table, so dialect.yaml needs `availability`")
    availability = Tables(spec.availability, name).resolve(ops.values()) if spec.availability else None
    interfaces = faults.each(partial(resolve_interface, vocabulary=vocabulary), vocabulary.interfaces)
    faults.raise_any()
    by_name = {op.name: replace(op, checks=()) if spec.native else op for op in ops.values()}
    models = faults.each(lambda _, op: with_behaviour(op, by_name, vocabulary), by_name)
    faults.raise_any()
    return Dialect(
        name, prose(spec.summary), targets, vocabulary.constants, tuple(declared), models, directives, spec.native,
        availability, interfaces,
    )  # fmt: skip


def with_behaviour(op: Op, ops: Mapping[Any, Op], vocabulary: Vocabulary) -> Op:
    """Add its methods, its fold and its rewrites."""
    faults = Faults()
    rewrites = faults.each(
        lambda key, spec: RewriteResolver(op, ops, vocabulary).resolve(key, spec), op.written.rewrites
    )
    with faults.kept():
        op = replace(op, methods=tuple(methods(op, vocabulary)), traits=(*op.traits, *op.written.implements))
    with faults.kept():
        op = replace(op, fold=resolve_fold(op, ops, vocabulary), rewrites=rewrites)
    faults.raise_any()
    return op


def check_nativeness(name: Text, spec: schema.Dialect, ops: dict[Text, schema.Op]) -> None:
    if is_native(name) and not spec.native:
        raise name.fault(
            f"MLIR already has a dialect called '{name}'", "rename the folder, or describe that one with `native: true`"
        )
    if spec.native:
        if not is_native(name):
            raise name.fault(f"MLIR has no dialect called '{name}'")
        written = [*spec.types, *spec.attributes, *spec.targets]
        for key in written + [
            key for key, op in ops.items() if op.rules or op.format or op.compute or op.fold or op.rewrites
        ]:
            raise key.fault("a native dialect has its own types, attributes, rules, formats and lowerings")
