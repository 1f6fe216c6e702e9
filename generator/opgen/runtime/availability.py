"""Which type combinations of an op a target has, by profile, extension and version. The wording is TOSA's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from opgen.runtime.diagnostics import suggest

Names = tuple[str, ...]


class Target(NamedTuple):
    version: str
    profiles: Names = ()
    extensions: Names = ()


class Extension(NamedTuple):
    since: str
    profiles: Names = ()
    """It needs one of these, if there are any."""


class Row(NamedTuple):
    """One way to have a combination of element types. `names` are all profiles, or all extensions."""

    types: Names
    names: Names
    since: str
    all_of: bool = False


class Table(NamedTuple):
    rows: Sequence[Row]
    skipped: tuple[int, ...] = ()
    """The positions, among operands and results, of those whose types do not count."""


@dataclass(frozen=True)
class Availability:
    versions: Names
    """Oldest first. Each has all that those before it have."""
    profiles: Names
    extensions: Mapping[str, Extension]
    default: Target
    tables: Mapping[str, Table]
    spellings: Mapping[str, str] = field(default_factory=dict)
    """If it has any: every legal element type, with its name in messages."""

    @cached_property
    def combinations(self) -> dict[str, dict[Names, tuple[list[Row], list[Row]]]]:
        """For each op and each combination of types, its rows of profiles and its rows of extensions."""
        found: dict[str, dict[Names, tuple[list[Row], list[Row]]]] = {op: {} for op in self.tables}
        for op, table in self.tables.items():
            for row in sorted(table.rows, key=self.is_extension):
                found[op].setdefault(row.types, ([], []))[self.is_extension(row)].append(row)
        return found

    def is_extension(self, row: Row) -> bool:
        return any(name in self.extensions for name in row.names)

    def precedes(self, version: str, other: str) -> bool:
        return self.versions.index(version) < self.versions.index(other)

    def target_faults(self, target: Target) -> Iterator[str]:
        """Only the first is sure to make sense."""
        for what, names, known in (
            ("version", [target.version], self.versions),
            ("profile", target.profiles, self.profiles),
            ("extension", target.extensions, self.extensions),
        ):
            for name in names:
                if name not in known:
                    yield f"there is no {what} '{name}'; {suggest(name, known) or f'there are {listing(known)}'}"
                    return
        for name in target.extensions:
            since, profiles = self.extensions[name]
            if self.precedes(target.version, since):
                yield (
                    f"extension '{name}' is not compatible with the target version {target.version}, "
                    f"minimum required version is {since}"
                )
            if profiles and not set(profiles) & set(target.profiles):
                yield (
                    f"use of extension '{name}' requires any of profiles: {listing(profiles)} "
                    "to be enabled in the target"
                )

    def unmet(self, row: Row, target: Target) -> str:
        parts = []
        if self.precedes(target.version, row.since):
            parts.append(f"requires specification version compatible with {row.since} (got {target.version})")
        if row.names and not (all if row.all_of else any)(n in target.profiles + target.extensions for n in row.names):
            parts.append(f"requires {'all' if row.all_of else 'any'} of {listing(row.names)} profiles/extensions")
        return " and ".join(parts)

    def fault(self, op: str, elements: Names, target: Target) -> str | None:
        """Why `target` lacks the op. `elements` has the element type of each operand and result."""
        for element in elements if self.spellings else ():
            if element not in self.spellings:
                return f"is not profile-aligned: element type '{element}' is not legal"
        types = tuple(element for i, element in enumerate(elements) if i not in self.tables[op].skipped)
        combinations = self.combinations[op]
        for rows in combinations.get(types, ()):
            if rows and all(clauses := [self.unmet(row, target) for row in rows]):
                return f"illegal: {' OR '.join(clauses)} to be specified in the target environment"
        if types in combinations:
            return None
        alike = [other for other in combinations if len(other) == len(types)]
        nearest = max(alike, key=lambda other: sum(a == b for a, b in zip(types, other, strict=True)), default=None)
        hint = f", did you mean {self.spelled(nearest)}? Otherwise, please" if nearest else ". Please"
        return (
            "illegal: operation operand/result data types did not align with any profile or extension, "
            f"got {self.spelled(types)}{hint} refer to the 'supported data types' for '{op}' in the specification."
        )

    def spelled(self, types: Names) -> str:
        return f"({','.join(self.spellings.get(type_, type_) for type_ in types)})"

    def mentioned(self, op: str) -> dict[str, list[str]]:
        """The profiles and the extensions that any combination of the op's types may need."""
        names = {name for row in self.tables[op].rows for name in row.names}
        return {
            "profiles": [name for name in self.profiles if name in names],
            "extensions": [name for name in self.extensions if name in names],
        }


def listing(names: Sequence[str] | Mapping[str, object]) -> str:
    return f"[{', '.join(names)}]"
