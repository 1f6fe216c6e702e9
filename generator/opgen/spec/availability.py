"""Checks a dialect's profiles, extensions and versions, and expands the sets in each op's table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import product
from math import prod

from opgen.rules.syntax import checked_name
from opgen.runtime.availability import Availability, Extension, Names, Row, Table, Target
from opgen.runtime.text.reader import Reader
from opgen.spec import schema
from opgen.spec.constraints import SCALARS
from opgen.spec.model import Op
from opgen.spec.source import Faults, Text, among

MOST_COMBINATIONS = 10_000
"""That one written row may expand to."""


class Tables:
    def __init__(self, spec: schema.Availability, dialect: Text) -> None:
        self.spec, self.dialect = spec, dialect
        for version in spec.versions:
            if not re.fullmatch(r"[\w.-]+", version, re.ASCII):
                raise version.fault("a version is made of letters, digits and _ . -")
        self.versions: Names = tuple(spec.versions) or ("1",)
        names = [*spec.profiles, *spec.extensions, *spec.sets, *spec.elements]
        for i, name in enumerate(map(checked_name, names)):
            if name in names[:i] and (name not in spec.elements or name not in spec.extensions):
                raise name.fault(f"'{name}' is declared twice")
        self.extensions = {
            str(name): Extension(self.version(extension.since), among(extension.profiles, spec.profiles, "profile"))
            for name, extension in spec.extensions.items()
        }
        self.elements = {str(name): self.spelling(text or name) for name, text in spec.elements.items()}
        for name, members in spec.sets.items():
            if not members:
                raise name.fault("a set needs a member")
            among(members, self.elements or SCALARS, "element type")
            among(list(filter(None, members.values())), self.extensions, "extension")

    def version(self, name: Text | None) -> str:
        return among([name], self.versions, "version")[0] if name else self.versions[0]

    def spelling(self, text: Text) -> str:
        reader = Reader(text, declared={})
        try:
            reader.type()
            reader.finish()
        except ValueError as fault:
            raise text.fault(str(fault)) from None
        return text

    def rows(self, written: schema.Row, op: Op) -> Iterator[Row]:
        sets, condition = self.spec.sets, written.any_of or written.all_of
        if written.any_of and written.all_of:
            raise written.all_of[0].fault("a row has any_of or all_of", "give each a row of its own")
        among(written.types, [*(self.elements or SCALARS), *sets], "element type or set")
        used = [name for name in dict.fromkeys(written.types) if name in sets]
        among(condition, [*self.spec.profiles, *self.extensions, *used], "profile, extension or set in this row")
        if len({name in self.spec.profiles for name in condition}) > 1:
            raise condition[0].fault("a row names profiles or extensions, not both", "give each a row of its own")
        if prod(len(sets[name]) for name in used) > MOST_COMBINATIONS:
            raise op.name.fault(f"a row of {op.name} has more than {MOST_COMBINATIONS} combinations")
        for members in product(*(sets[name] for name in used)):
            chosen = dict(zip(used, members, strict=True))
            types = tuple(self.elements.get(name, name) for name in (chosen.get(name, name) for name in written.types))
            needs = (sets[name][chosen[name]] if name in chosen else name for name in condition)
            names = tuple(dict.fromkeys(filter(None, needs)))
            all_of = bool(written.all_of) and len(names) > 1
            firsts = [self.extensions[name].since for name in names if name in self.extensions] or [self.versions[0]]
            earliest = (max if all_of else min)(firsts, key=self.versions.index)
            yield Row(types, names, max(earliest, self.version(written.since), key=self.versions.index), all_of)

    def table(self, written: schema.Table, op: Op) -> Table:
        ports = (*op.operands, *op.results)
        columns = among(written.columns or [], [port.name for port in ports], "operand or result")
        skipped = tuple(i for i, port in enumerate(ports) if columns and port.name not in columns)
        if skipped and any(port.arity != "single" for port in ports[: skipped[-1] + 1]):
            raise op.name.fault(f"the columns of {op.name} can leave out only what precedes all that is flexible")
        rows = list(dict.fromkeys(row for each in written.rows for row in self.rows(each, op)))
        conditional = {row.types for row in rows if row.names}
        return Table([row for row in rows if row.names or row.types not in conditional], skipped)

    def resolve(self, ops: Iterable[Op]) -> Availability:
        tables, faults, default = {}, Faults(), self.spec.default
        for op in ops:
            with faults.kept():
                if op.written.availability:
                    tables[op.full_name] = self.table(op.written.availability, op)
        faults.raise_any()
        target = Target(
            self.version(default.version),
            tuple(self.spec.profiles if default.profiles is None else default.profiles),
            tuple(default.extensions),
        )
        spellings = {text: name for name, text in self.elements.items()}
        found = Availability(self.versions, tuple(self.spec.profiles), self.extensions, target, tables, spellings)
        for fault in found.target_faults(target):
            raise [*default.extensions, *(default.profiles or ()), self.dialect][0].fault(fault)
        return found
