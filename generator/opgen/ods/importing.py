"""Imports a dialect. What is written always builds: a part that the build refuses is left out, and listed."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from opgen.emit.project import generate
from opgen.ods.ops import OpReader
from opgen.ods.records import Record, Records
from opgen.ods.vocabulary import Key, Vocabulary
from opgen.ods.writing import dumped, with_templates
from opgen.runtime.diagnostics import Diagnostic, Error
from opgen.spec.schema import FORMAT_VERSION

Steps = list[Any]
"""The keys and positions that lead into a YAML document."""


def dialect_in(records: Records, file: Path) -> Record:
    """The one that most of the file's definitions belong to, or else most of those that it includes."""
    items = [*records.of("Op"), *records.of("AttrOrTypeDef")]
    own = [item for item in items if item.place[0] == file.name] or items
    dialects: list[Record] = [item["opDialect"] or item["dialect"] for item in own]
    if not dialects:
        raise Error.at(None, f"{file} defines no op, type or attribute")
    return max(dict.fromkeys(dialects), key=dialects.count)


def steps_to(node: Any, position: tuple[int, int]) -> Steps:
    """To the innermost key or item that starts at or before a line and column."""
    if isinstance(node, yaml.ScalarNode):
        return []
    is_mapping = isinstance(node, yaml.MappingNode)
    entries = [(x[0].value, *x) if is_mapping else (i, x, x) for i, x in enumerate(node.value)]
    before = [entry for entry in entries if (entry[1].start_mark.line, entry[1].start_mark.column) <= position]
    return [before[-1][0], *steps_to(before[-1][2], position)] if before else []


def weakened(spec: Any, steps: Steps) -> str | None:
    """Leave out of an op, type or attribute the least that may mend a fault at `steps`. Says what; None for all."""
    match steps:
        case ["traits" | "rules" as key, item, *_]:
            gone = spec[key].pop(item)
            return (
                f"the rule {item}"
                if key == "rules"
                else f"the trait {next(iter(gone)) if isinstance(gone, dict) else gone}"
            )
        case ["format" | "parent" | "examples" as key, *_]:
            del spec[key]
            return f"its {key}"
        case ["operands" | "results" | "regions" | "successors" as key, name, inner, *_] if inner != "type":
            del spec[key][name][inner]
            return f"`{inner}` of '{name}'"
        case ["regions", name] if "terminator" in spec["regions"][name]:
            return weakened(spec, [*steps, "terminator"])
        case ["attributes" | "parameters" as key, name, *_] if isinstance(spec[key][name], dict):
            spec[key][name] = f"Optional[{spec[key][name]['type']}]"
            return f"the default of '{name}'"
        case ["attributes" | "parameters" | "operands" | "results" as key, name, *_]:
            old = spec[key][name] if isinstance(spec[key][name], str) else spec[key][name]["type"]
            word = "Any" if key in ("operands", "results") else "attribute"
            new = f"{old[:8]}[{word}]" if old[:9] in ("Optional[", "Variadic[") else word
            spec[key][name] = new
            return f"the constraint {old} of '{name}'" if new != old else None
    equations = [
        [key, name, "equals"]
        for key in ("operands", "results")
        for name, port in spec.get(key, {}).items()
        if "equals" in port
    ]
    rest = [*(["rules", name] for name in spec.get("rules", ())), *equations]
    rest += [["traits", i] for i, trait in enumerate(spec.get("traits", ())) if trait not in ("Terminator", "Pure")][
        ::-1
    ]
    ports = [(key, name, port) for key in ("operands", "results") for name, port in spec.get(key, {}).items()]
    rest += [[key, name] for key, name, port in ports if not re.fullmatch(r"(\w+\[)?Any]?", str(port))]
    rest += [[key] for key in ("parent", "format") if key in spec]
    return weakened(spec, rest[0]) if rest else None


class Import:
    def __init__(self, records: Records, dialect: Record, name: str) -> None:
        self.name, self.vocabulary = name, Vocabulary(records, dialect)
        ops = [op for op in records.of("Op") if op["opDialect"] == dialect]
        names = {op.name.partition("_")[2] or op.name: op["opName"] for op in ops}
        self.classes = {op["opName"]: op["!superclasses"][-1] for op in ops}
        self.sections = self.vocabulary.sections
        self.sections["ops"] = {op["opName"]: OpReader(op, self.vocabulary, names).read() for op in ops}
        self.left = self.vocabulary.left
        for other in records.of("Op"):
            if other["opDialect"] != dialect:
                self.left["dialect", other["opDialect"]["name"]] = [
                    "all of it, since one dialect is imported at a time"
                ]
        while faults := self.faults():
            self.mend(faults)

    def files(self, has_templates: bool = True) -> dict[str, str]:
        dialect = self.vocabulary.dialect
        head = {"version": FORMAT_VERSION, "include": ["standard"], "summary": dialect.prose().get("summary")}
        parts = ["".join(dumped(key, value) for key, value in head.items() if value)]
        for section, entries in self.sections.items():
            if entries and section != "ops":
                body = (dumped(name, entry, self.left.get((section, name), ())) for name, entry in entries.items())
                parts.append(f"{section}:\n{indent(''.join(body), '  ')}")
        ops = with_templates(self.sections["ops"], self.classes) if has_templates else self.sections["ops"]
        files = {"ops.yaml": "\n".join(dumped(name, op, self.left.get(("ops", name), ())) for name, op in ops.items())}
        return {"dialect.yaml": "\n".join(parts)} | (files if ops else {})

    def faults(self) -> list[Diagnostic]:
        with tempfile.TemporaryDirectory() as root:
            (folder := Path(root, "opdefs", self.name)).mkdir(parents=True)
            for name, text in self.files(has_templates=False).items():
                (folder / name).write_text(text, "utf-8")
            try:
                generate(Path(root))
            except Error as error:
                return list(error.diagnostics)
        return []

    def mend(self, faults: list[Diagnostic]) -> None:
        """One fault for each thing at a time, since a change moves what follows it."""
        documents = {name: yaml.compose(text, yaml.CSafeLoader) for name, text in self.files(False).items()}
        found: dict[Key, tuple[Steps, Diagnostic]] = {}
        for fault in faults:
            places = (report.place for report in (fault, *fault.notes) if report.place)
            if place := next((at for at in places if Path(at.source.name).name in documents), None):
                file = Path(place.source.name).name
                steps = ["ops"] * (file == "ops.yaml") + steps_to(documents[file], (place.line - 1, place.column - 1))
                if steps[1:] and steps[0] in self.sections:
                    found.setdefault((steps[0], steps[1]), (steps[2:], fault))
        if not found:
            raise Error(*faults)
        for (section, name), (steps, fault) in found.items():
            part = None if section in ("constraints", "enums") else weakened(self.sections[section][name], steps)
            if part is None:
                del self.sections[section][name]
            self.left[section, name].append(f"{part or 'the whole of it'}, since {fault.message}")

    def report(self) -> str:
        """Each part that was left, with all that had it."""
        owners: dict[str, list[str]] = {}
        for (section, name), parts in self.left.items():
            for part in parts:
                sigil = {"ops": "", "types": "!", "attributes": "#"}.get(section, f"{section.removesuffix('s')} ")
                owners.setdefault(part, []).append(sigil + name)
        return "".join(f"{part} ({', '.join(names)})\n" for part, names in owners.items())
