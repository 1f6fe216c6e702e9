"""Turn a dialect's ODS into specs, and list what was C++ or could not be carried over."""

from __future__ import annotations

import argparse
from pathlib import Path
from textwrap import indent

from opgen.cli.progress import working
from opgen.ods.importing import Import, dialect_in
from opgen.ods.records import read_records
from opgen.runtime.context import is_native
from opgen.runtime.diagnostics import Error
from opgen.runtime.files import write_whole


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen import", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE.td")
    parser.add_argument("-I", action="append", type=Path, default=[], metavar="DIR", help="where to seek includes")
    parser.add_argument("-o", type=Path, required=True, metavar="DIR", help="a project, or its folder opdefs/NAME")
    parser.add_argument("--name", help="the dialect's new name; by default its own, after my_ if MLIR has that")
    parser.add_argument("--tblgen", metavar="PROGRAM", help="by default, the newest llvm-tblgen on the PATH")
    options = parser.parse_args(arguments)

    records = read_records(options.file, options.I, options.tblgen)
    dialect, folder = dialect_in(records, options.file), options.o
    if folder.resolve().parent.name != "opdefs":
        name = options.name or f"{'my_' * is_native(dialect['name'])}{dialect['name']}"
        folder = folder / name if folder.resolve().name == "opdefs" else folder / "opdefs" / name
    if options.name not in (None, folder.resolve().name):
        raise Error.at(None, f"a dialect is named by its folder, so {folder} cannot hold '{options.name}'")
    if folder.exists() and any(folder.iterdir()):
        raise Error.at(None, f"{folder} is not empty", "an import overwrites nothing; choose another name")
    with working("importing"):
        imported = Import(records, dialect, folder.resolve().name)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in imported.files().items():
        write_whole(folder / name, text)
    counts = (f"{len(imported.sections[section])} {section}" for section in ("ops", "types", "attributes", "enums"))
    print(f"imported {dialect['name']} as {folder}: {', '.join(counts)}")
    if report := imported.report():
        print(f"not carried over:\n{indent(report, '  ')}", end="")
    return 0
