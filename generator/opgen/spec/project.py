"""Reads the opdefs/ folder of a project."""

from __future__ import annotations

import keyword
import os
import re
from pathlib import Path

from opgen.runtime.diagnostics import Error, Source
from opgen.spec import schema
from opgen.spec.dialect import resolve_dialect
from opgen.spec.model import Dialect
from opgen.spec.source import Faults, Text

STANDARD = Path(__file__).parents[1] / "standard.yaml"
MOST_MIB = 16
MOST_INCLUDES = 200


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
    name = "<standard>" if path == STANDARD else Path(os.path.relpath(path, root)).as_posix()
    return Source.read(path, name, MOST_MIB)


def with_includes(library: schema.Library, chain: tuple[Path, ...], root: Path) -> list[schema.Library]:
    """All that a library includes, and then itself. `chain` is the files that lead to it, and its own."""
    found: list[schema.Library] = []
    for name in library.include:
        if len(found) + len(chain) > MOST_INCLUDES:
            raise name.fault(f"a file may include at most {MOST_INCLUDES} others, directly or not")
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
    return resolve_dialect(name, spec, specs, libraries)
