"""The records of a TableGen file, as llvm-tblgen dumps them."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from typing import Any

from opgen.runtime.diagnostics import Error


@dataclass(frozen=True)
class Record:
    name: str
    dump: dict[str, Any] = field(compare=False, repr=False)

    def __getitem__(self, key: str) -> Any:
        """A field, or None. A dag is the list of its arguments, each with its name."""
        return self.decoded(self.dump[self.name].get(key))

    def decoded(self, value: Any) -> Any:
        match value:
            case {"kind": "def", "def": name}:
                return Record(name, self.dump)
            case {"kind": "dag", "args": arguments}:
                return [(self.decoded(argument), name) for argument, name in arguments]
            case list():
                return list(map(self.decoded, value))
        return value

    def is_a(self, *classes: str) -> bool:
        """Whether it has one of these names, or derives from a class that does."""
        return not {self.name, *self["!superclasses"]}.isdisjoint(classes)

    @property
    def title(self) -> str:
        """What its author would call it."""
        return str(self["cppInterfaceName"] or (self["!superclasses"][-1] if self["!anonymous"] else self.name))

    @property
    def place(self) -> tuple[str, int]:
        file, _, line = self["!locs"][-1].rpartition(":")
        return Path(file).name, int(line)

    def prose(self) -> dict[str, str]:
        found = {"summary": " ".join((self["summary"] or "").split()), "description": dedent(self["description"] or "")}
        lines = {key: [line.rstrip() for line in text.strip().splitlines()] for key, text in found.items()}
        return {key: "\n".join(text) for key, text in lines.items() if text}


class Records:
    def __init__(self, dump: dict[str, Any]) -> None:
        self.dump = dump

    def of(self, cls: str) -> list[Record]:
        """In the order of their definitions."""
        found = (Record(name, self.dump) for name in self.dump["!instanceof"].get(cls, ()))
        return sorted(found, key=lambda record: record.place)


def find_tblgen() -> str:
    versioned = [path for folder in os.get_exec_path() for path in Path(folder).glob("llvm-tblgen-[0-9][0-9]")]
    if found := max(versioned, key=lambda path: path.name, default=None) or shutil.which("llvm-tblgen"):
        return str(found)
    raise Error.at(None, "reading ODS needs llvm-tblgen", "install LLVM's tools, or name the program with --tblgen")


def read_records(file: Path, includes: Sequence[Path], tblgen: str | None) -> Records:
    """Includes are also sought beside the file, and among the headers that came with llvm-tblgen."""
    program = tblgen or find_tblgen()
    folders = [*includes, file.parent, Path(shutil.which(program) or program).resolve().parents[1] / "include"]
    command = [program, "--dump-json", *(f"-I{folder}" for folder in folders), str(file.resolve(strict=True))]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise Error.at(None, f"llvm-tblgen cannot read {file}:\n{done.stderr.strip()}")
    return Records(json.loads(done.stdout))
