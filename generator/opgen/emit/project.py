"""Everything that a project generates, and the writing of it."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import copy_context
from pathlib import Path

from opgen.emit import availability, docs, suites
from opgen.emit.coverage import Coverage, classes_in, coverage
from opgen.emit.irdl import irdl
from opgen.emit.package import Package
from opgen.emit.python import render
from opgen.emit.rewrites import Rehearsal
from opgen.rules.subject import OpSubject, TypeSubject
from opgen.rules.witnesses import Evidence, Search
from opgen.runtime.diagnostics import Error
from opgen.runtime.files import staged
from opgen.runtime.text import reader
from opgen.spec import schema
from opgen.spec.model import Dialect
from opgen.spec.project import read_project
from opgen.spec.source import Faults

MANIFEST = "MANIFEST"
"""Lists the generated files, so that a build removes its own stale ones and no others."""


def dialect_files(dialect: Dialect, targets: list[Coverage]) -> dict[str, str]:
    package, faults = Package(dialect), Faults()
    reader.KNOWN.set({item.full_name: package.namespace[item.sort.name] for item in dialect.declared})
    subjects: dict[str, OpSubject] = {}
    evidence: dict[str, Evidence] = {}
    searched: dict[str, Evidence] = {}
    files: dict[str, str] = {}

    def add_suite(name: str, suite: dict[str, str]) -> None:
        files.update({f"{suites.suite_folder(name)}/{file}": text for file, text in suite.items()})

    for item in dialect.declared:
        with faults.kept():
            subject = TypeSubject(item, dialect, package.namespace)
            evidence[item.full_name] = Search(subject).run()
            add_suite(item.full_name, suites.type_suite(subject, evidence[item.full_name]))
    for op in dialect.ops:
        with faults.kept():
            subjects[op.name] = OpSubject(op, dialect, package.namespace)
            if any(attribute.default is not None for attribute in op.attributes):
                package.complete(subjects[op.name])
            # Ops that extend one template often differ only in name and `compute`, and can share a search.
            problem = repr((op.members, op.lets, op.checks, op.inferences, op.implied, op.native, op.examples))
            if problem not in searched:
                searched[problem] = Search(subjects[op.name]).run()
            evidence[op.full_name] = searched[problem]
            if not dialect.is_native:
                add_suite(op.full_name, suites.op_suite(subjects[op.name], evidence[op.full_name]))
            if dialect.availability and op.written.availability:
                examples = evidence[op.full_name].examples
                add_suite(op.full_name, availability.suite(subjects[op.name], examples, dialect.availability))
    faults.raise_any()
    for op in dialect.ops:
        for rewrite in op.rewrites:
            with faults.kept():
                add_suite(op.full_name, Rehearsal(op, rewrite, subjects, evidence).suite())
    faults.raise_any()
    files |= {f"opgen_dialects/{dialect.name}/{name}": text for name, text in package.files(subjects, evidence).items()}
    if not dialect.is_native:
        files[f"opgen_dialects/{dialect.name}/irdl.mlir"] = irdl(dialect)
    return files | {f"docs/{dialect.name}.md": docs.reference(dialect, subjects, evidence, targets)}


def generate(root: Path, notify: Callable[[Coverage], None] = lambda _: None) -> dict[str, str]:
    """The text of each file of generated/, by its path there. `notify` is told of each target."""
    files = {f"tests/{name}": render(f"{name}.j2") for name in ("lit.cfg.py", "test_generated.py")}
    for model in (schema.Library, schema.Dialect, schema.Ops):
        files[f"schema/{model.__name__.lower()}.json"] = (
            json.dumps(model.model_json_schema(), indent=1, sort_keys=True) + "\n"
        )
    faults = Faults()
    classes = classes_in(root)
    for dialect in read_project(root):
        with faults.kept():
            targets = list(coverage(dialect, classes))
            files |= copy_context().run(dialect_files, dialect, targets)
            for target in targets:
                notify(target)
    faults.raise_any()
    return files | {MANIFEST: "".join(f"{name}\n" for name in sorted(files))}


def build(root: Path, check: bool = False, notify: Callable[[Coverage], None] = lambda _: None) -> list[str]:
    """Bring generated/ up to date, or with `check` only look. Returns the files that were not."""
    files, folder = generate(root, notify), root / "generated"
    manifest = folder / MANIFEST
    before = set(manifest.read_text("utf-8").splitlines()) if manifest.exists() else set()
    stale = [
        name for name in sorted(before - files.keys()) if is_inside(folder / name, folder) and (folder / name).is_file()
    ]
    changed = [
        name
        for name, text in files.items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != text.encode()
    ]
    if not check:
        foreign = [name for name in changed if name not in before | {MANIFEST} and (folder / name).exists()]
        if foreign and before:
            raise Error.at(None, f"generated/{foreign[0]} was not generated by opgen; move it out of the way")
        # Every file is written aside before any takes its place, so a full disk changes nothing.
        with ExitStack() as drafts:
            for name in reversed(changed):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                drafts.enter_context(staged(folder / name)).write_bytes(files[name].encode())
        for name in stale:
            remove(folder / name, folder)
    return [*changed, *stale]


def is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def remove(path: Path, top: Path) -> None:
    """Delete a file, its cached bytecode, and the folders that this leaves empty."""
    cache = path.parent / "__pycache__"
    for file in (path, *cache.glob(f"{path.stem}.*.pyc")):
        file.unlink()
    for folder in (cache, *path.parents):
        if folder != top and folder.is_relative_to(top) and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
