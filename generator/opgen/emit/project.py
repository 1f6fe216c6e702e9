"""Everything that a project generates."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path

from opgen.emit import availability, docs, suites
from opgen.emit.coverage import Coverage, classes_in, coverage
from opgen.emit.folder import MANIFEST, manifest, update
from opgen.emit.irdl import irdl
from opgen.emit.package import Package
from opgen.emit.python import render
from opgen.emit.rewrites import Rehearsal
from opgen.rules.subject import OpSubject, TypeSubject
from opgen.rules.witnesses import Evidence, Search
from opgen.runtime.files import locked
from opgen.runtime.text import reader
from opgen.spec import schema
from opgen.spec.model import Dialect
from opgen.spec.project import read_project
from opgen.spec.source import Faults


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
            subjects[op.full_name] = OpSubject(op, dialect, package.namespace)
            if any(attribute.default is not None for attribute in op.attributes):
                package.complete(subjects[op.full_name])
            # Ops that extend one template often differ only in name and `compute`, and can share a search.
            problem = repr((op.members, op.lets, op.checks, op.inferences, op.implied, op.native, op.examples))
            if problem not in searched:
                searched[problem] = Search(subjects[op.full_name]).run()
            evidence[op.full_name] = searched[problem]
            if not dialect.is_native:
                add_suite(op.full_name, suites.op_suite(subjects[op.full_name], evidence[op.full_name]))
            if dialect.availability and op.written.availability:
                examples = evidence[op.full_name].examples
                add_suite(op.full_name, availability.suite(subjects[op.full_name], examples, dialect.availability))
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
    return files | {MANIFEST: manifest(files)}


def build(root: Path, check: bool = False, notify: Callable[[Coverage], None] = lambda _: None) -> list[str]:
    """Bring generated/ up to date, or with `check` only look. Returns the files that were not."""
    with locked(root):
        return update(root / "generated", generate(root, notify), check)
