"""Checks diagnostics against the `expected-error` comments of a file, as `mlir-opt --verify-diagnostics` does."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opgen.runtime.diagnostics import Diagnostic, Error, Place, Source, error

MARK = re.compile(
    r"expected-(error|warning|note|remark)(-re)? *(?:@ *([+-]\d{1,9}|above|below|unknown))? *\{\{(.*)\}\}[ \t]*$", re.M
)


class Expectation(NamedTuple):
    place: Place
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]

    def meets(self, report: Diagnostic) -> bool:
        return report.severity == self.severity and bool(self.pattern.search(report.message))


def expectations(source: Source) -> Iterator[Expectation]:
    marks = [(source.place(match.start()), match) for match in MARK.finditer(source.text)]
    marked = {place.line for place, _ in marks}
    for place, match in marks:
        severity, is_regex, where, text = match.groups("")
        line: int | None = place.line
        if where in ("above", "below"):
            while line is not None and line in marked:
                line += 1 if where == "below" else -1
        else:
            line = None if where == "unknown" else place.line + int(where or 0)
        pieces = re.split(r"\{\{(.*?)\}\}(?!\})", text) if is_regex else [text]
        try:
            pattern = re.compile("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)))
        except re.error as fault:
            raise Error.at(place, f"invalid regular expression: {fault}") from None
        yield Expectation(place, severity, line, text, pattern)


def mismatches(source: Source, reports: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that `source` does not expect, and for each expectation that was not met."""
    by_line: dict[int | None, list[Expectation]] = {}
    unmet = dict.fromkeys(expectations(source))
    for expectation in unmet:
        by_line.setdefault(expectation.line, []).append(expectation)
    faults = []
    for report in reports:
        # A note without a place is advice that belongs to its error.
        for part in (report, *(note for note in report.notes if note.place)):
            met = [e for e in by_line.get(part.place.line if part.place else None, []) if e.meets(part)]
            if not met:
                faults.append(error(part.place, f"unexpected {part.severity}: {part.message}"))
            for expectation in met:
                unmet.pop(expectation, None)
    return faults + [error(e.place, f'expected {e.severity} "{e.text}" was not produced') for e in unmet]
