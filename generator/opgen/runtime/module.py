"""A parsed module together with the text it came from, so that any later error can point at that text."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opgen.runtime import plugins
from opgen.runtime.context import LOADED, LOCK, context, load_dialect
from opgen.runtime.diagnostics import Diagnostic, Error, Place, Severity, Source, error
from opgen.runtime.mlir import ir
from opgen.runtime.text.inbound import Inbound
from opgen.runtime.text.outbound import Outbound
from opgen.runtime.text.reader import SyntaxFault, quote
from opgen.runtime.values import UNDEFINED
from opgen.runtime.verifier import Finding, collecting, skipping

FILE_LOCATION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
FILE_NAME = re.compile(r"(?!.*//).*\.mlir")
UNNAMED = "-"
"""The file name that MLIR gives text parsed from a string."""


class Refusal(Exception):
    """Raised by a pass or a target that cannot handle an op. `Module.reporting` turns it into a located error."""

    def __init__(self, op: Any, reason: str) -> None:
        super().__init__(f"'{op.operation.name}' op {reason}")
        self.location = op.location


class Module:
    """`ir` is MLIR's module; `str()` gives its custom syntax; `warnings` holds what did not stop the work."""

    def __init__(self, source: Source, keep_locations: bool = False) -> None:
        """Parse and verify. Unless `keep_locations`, each op's location is its place in `source`."""
        self.source = source
        self.warnings: list[Diagnostic] = []
        for name in plugins.names("dialects"):
            if name in source.text and any(use in source.text for use in (f"{name}.", f"#{name}<", f"!{name}<")):
                load_dialect(name)
        inbound = Inbound(source.text, frozenset(LOADED), keep_locations)
        try:
            translated = Source(UNNAMED, inbound.translate())
        except SyntaxFault as fault:
            syntax = error(source.place(fault.offset), str(fault), fault.hint)
            raise Error(*self.type_failures(inbound), syntax) from None

        def moved(line: int, column: int) -> Place:
            if not 0 < line <= len(translated.line_starts):
                return Place(source, 1, 1)
            return source.place(inbound.original(translated.offset(line, column)))

        with self.reporting(moved, self.type_failures(inbound)), skipping(inbound.verified):
            self.ir = ir.Module.parse(translated.text)
        if inbound.shifted == [0]:  # only by the aliases in front
            self.relocate(lambda line, column: Place(source, line, column - len(inbound.edits[0][2].encode())), 1)
        elif inbound.shifted:
            self.relocate(moved, source.text.count("\n", 0, max(inbound.shifted)) + 1)

    def type_failures(self, inbound: Inbound) -> list[Diagnostic]:
        return [
            Diagnostic(failure.describe(name), self.source.place(offset), severity(failure.warning))
            for offset, name, failure in inbound.broken_rules()
        ]

    def relocate(self, moved: Callable[[int, int], Place], last_line: int) -> None:
        def visit(op: ir.Operation) -> ir.WalkResult:
            at = op.location
            if isinstance(at, ir.FileLineColLoc) and at.filename == UNNAMED and at.start_line:
                if at.start_line > last_line:
                    return ir.WalkResult.INTERRUPT
                place = moved(at.start_line, at.start_col)
                op.location = ir.Location.file(UNNAMED, place.line, place.column, context())
            return ir.WalkResult.ADVANCE

        self.ir.operation.walk(visit, ir.WalkOrder.PRE_ORDER)

    def place(self, location: ir.Location, moved: Callable[[int, int], Place] | None = None) -> Place | None:
        if not (match := FILE_LOCATION.search(str(location))):
            return None
        line, column = int(match[2]), int(match[3])
        if match[1] != UNNAMED:
            return Place(Source(match[1], ""), line, column)
        return moved(line, column) if moved else Place(self.source, max(line, 1), max(column, 1))

    @contextmanager
    def reporting(
        self, moved: Callable[[int, int], Place] | None = None, found: list[Diagnostic] | None = None
    ) -> Iterator[None]:
        """Work on the module. All that goes wrong inside is raised at the end, as one `Error`."""
        found = found or []

        def native(report: Any) -> Diagnostic:
            notes = tuple(native(note) for note in report.notes if "see current operation" not in note.message)
            level: Any = str(report.severity).rpartition(".")[2].lower()
            return Diagnostic(public(report.message), self.place(report.location, moved), level, notes)

        def ours(findings: list[Finding]) -> list[Diagnostic]:
            return [Diagnostic(f.message, self.place(f.location, moved), severity(f.warning)) for f in findings]

        def remember(report: Any) -> bool:
            if report.severity == ir.DiagnosticSeverity.ERROR:
                return False
            found.append(native(report))
            return True

        with (
            LOCK,
            context() as shared,
            ir.Location.unknown(),
            shared.attach_diagnostic_handler(remember),
            collecting() as findings,
        ):
            try:
                yield
                found += ours(findings)
            except Refusal as refusal:
                found.append(error(self.place(refusal.location), str(refusal)))
            except ir.MLIRError as fault:
                found += ours(findings)
                explained = {report.place for report in found if "[structure]" in report.message}
                reports = list(map(native, fault.error_diagnostics)) or [error(Place(self.source, 1, 1), str(fault))]
                found += [report for report in reports if report.place not in explained]
        seen = set(self.warnings)
        fresh = [report for report in dict.fromkeys(found) if report not in seen]
        fresh.sort(key=lambda report: report.place[1:] if report.place else ())
        if any(report.severity == "error" for report in fresh):
            raise Error(*fresh)
        self.warnings += fresh

    def verify(self) -> None:
        with self.reporting():
            self.ir.operation.verify()

    def text(
        self, generic: bool = False, locations: bool = False, inline: bool = False, most: int | None = None
    ) -> str:
        def named(match: re.Match[str]) -> str:
            return f"loc({quote(self.source.name)}:{int(match[1]) + self.source.lines_before}"

        printed = to_text(self.ir, generic, locations, inline, most)
        return re.sub(rf'loc\("{UNNAMED}":(\d+)', named, printed) if locations else printed

    def __str__(self) -> str:
        return self.text()

    def issue_warnings(self) -> None:
        for report in self.warnings:
            warnings.warn(str(report), stacklevel=3)


def severity(warning: bool) -> Severity:
    return "warning" if warning else "error"


def public(message: str) -> str:
    """One of MLIR's messages, with declared types in their own syntax."""
    try:
        return Outbound(message, frozenset(LOADED), aliases=False).translate()
    except UNDEFINED:  # a message may show an op that is too broken to print
        return message


def to_text(
    op: Any, generic: bool = False, locations: bool = False, inline: bool = False, most: int | None = None
) -> str:
    """The text of a verified module or op. With `inline`, nothing is printed through an alias. A constant of more
    than `most` elements is left out."""
    printed = (op.ir if isinstance(op, Module) else op).operation.get_asm(
        binary=True,  # or the bindings would decode it in many small pieces
        assume_verified=True,
        print_generic_op_form=generic,
        enable_debug_info=locations,
        use_local_scope=inline,
        large_elements_limit=most,
    )
    return Outbound(printed.decode(), frozenset(LOADED), generic, aliases=not inline).translate()


def parse(source: str | Path | Module | ir.Module, keep_locations: bool = False) -> Module:
    """Parse and verify MLIR text or the file at a `Path`. A module is copied."""
    if isinstance(source, Path):
        return Module(Source.read(source), keep_locations)
    if isinstance(source, str):
        if FILE_NAME.fullmatch(source):
            raise Error.at(None, f"'{source}' is not MLIR text", "to read a file, pass a pathlib.Path")
        return Module(Source.decode("<text>", source.encode(errors="surrogatepass")), keep_locations)
    if not isinstance(source, Module | ir.Module | ir.Operation | ir.OpView):
        raise TypeError(f"expected MLIR text, a pathlib.Path or a module, not {type(source).__name__}")
    if not isinstance(source, Module):
        with LOCK:
            source.operation.verify()
    return Module(Source("<module>", to_text(source)), keep_locations)
