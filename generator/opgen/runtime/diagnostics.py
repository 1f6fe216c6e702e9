"""Located messages, and the exception that carries them."""

from __future__ import annotations

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

Severity = Literal["error", "warning", "note", "remark"]
EXCERPT_WIDTH = 240
MIB = 1 << 20
MOST_MIB = 2048
BYTECODE = b"ML\xefR"


class Source:
    """A named text, with the means to turn offsets into lines and columns."""

    def __init__(self, name: str, text: str, lines_before: int = 0) -> None:
        """A part of a file gives `lines_before`. Places count within the part, and are shown as in the file."""
        self.name, self.text, self.lines_before = name, text, lines_before
        self.trailing: dict[int, list[int]] = {}
        """By line, where the bytes are that do not start a character."""

    @classmethod
    def decode(cls, name: str, data: bytes) -> Source:
        if data.startswith(BYTECODE):
            raise Error.at(None, f"{name} is MLIR bytecode, and opgen reads only text")
        try:
            return cls(name, io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
        except UnicodeDecodeError as fault:
            place = Place(cls(name, ""), data.count(b"\n", 0, fault.start) + 1, 1)
            raise Error.at(place, "the file is not UTF-8 text; save it as UTF-8") from None

    @classmethod
    def read(cls, path: Path, name: str | None = None, most_mib: int = MOST_MIB) -> Source:
        with path.open("rb") as file:
            return cls.receive(file, name or str(path), most_mib, path.stat().st_size)

    @classmethod
    def receive(cls, stream: BinaryIO, name: str, most_mib: int = MOST_MIB, size: int = 0) -> Source:
        """`size` is what the stream is known to hold."""
        if size <= most_mib * MIB:
            chunks = [stream.read(size), *islice(iter(partial(stream.read, MIB), b""), most_mib + 1)]
            if sum(map(len, chunks)) <= most_mib * MIB:
                return cls.decode(name, b"".join(chunks))
        raise Error.at(None, f"{name} is larger than {most_mib} MiB")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, re.finditer("\n", self.text))]

    def place(self, offset: int, width: int = 1) -> Place:
        line = bisect_right(self.line_starts, offset)
        return Place(self, line, offset - self.line_starts[line - 1] + 1, width)

    def offset(self, line: int, column: int) -> int:
        """Of a place whose column counts bytes, as MLIR's do."""
        if line not in self.trailing:
            self.trailing[line] = [byte.start() for byte in re.finditer(rb"[\x80-\xbf]", self.line(line).encode())]
        before = max(column - 1, 0)
        return self.line_starts[line - 1] + before - bisect_left(self.trailing[line], before)

    def line(self, number: int) -> str:
        if not 0 < number <= len(self.line_starts):
            return ""
        start = self.line_starts[number - 1]
        end = self.text.find("\n", start)
        return self.text[start : len(self.text) if end < 0 else end]


class Place(NamedTuple):
    source: Source
    line: int
    column: int
    width: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line + self.source.lines_before}:{self.column}"

    def excerpt(self) -> list[str]:
        """The source line, cut to a window if it is long, and a caret under the place."""
        start = max(0, self.column - EXCERPT_WIDTH)
        text = self.source.line(self.line)[start : start + 2 * EXCERPT_WIDTH]
        indent = re.sub(r"[^\t]", " ", text[: self.column - 1 - start])
        return [text, indent + "^".ljust(min(self.width, len(text) - len(indent)), "~")] if text.strip() else []


class Diagnostic(NamedTuple):
    message: str
    place: Place | None = None
    severity: Severity = "error"
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        head = f"{self.severity}: {self.message}"
        lines = [f"{self.place}: {head}", *self.place.excerpt()] if self.place else [head]
        return "\n".join([*lines, *map(str, self.notes)])


class Error(Exception):
    """Bad input. Its text is what the command line prints."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = diagnostics

    @classmethod
    def at(cls, place: Place | None, message: str, hint: str | None = None) -> Error:
        return cls(error(place, message, hint))


def error(place: Place | None, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic(message, place, notes=(Diagnostic(hint, severity="note"),) if hint else ())


def suggest(name: str, known: Iterable[str]) -> str | None:
    import difflib

    close = difflib.get_close_matches(name, list(known), n=1)
    return f"did you mean '{close[0]}'?" if close else None
