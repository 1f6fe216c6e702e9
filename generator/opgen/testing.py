"""Runs the generated lit suites in this process, one case at a time."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from opgen.runtime.diagnostics import Diagnostic, Error, Source
from opgen.runtime.expected import mismatches
from opgen.runtime.module import Module
from opgen.runtime.passes import run_passes
from opgen.runtime.plugins import load_project

FUNCTION = re.compile(r"func\.func (?:private )?@(\w+)")


class SuiteCase(NamedTuple):
    file: Path
    name: str
    """The example, or the rule that the case breaks."""
    text: str

    def __str__(self) -> str:
        return f"{self.file.parent.parent.name}.{self.file.parent.name}-{self.name}"

    def faults(self) -> list[str]:
        """What is wrong with the case's outcome: nothing, if it passes."""
        source = Source(str(self.file), self.text)
        reports: list[Diagnostic] | tuple[Diagnostic, ...]
        module = None
        try:
            reports = (module := Module(source)).warnings
            if self.file.name == "availability.mlir":
                run_passes(module, "check-availability")
        except Error as fault:
            reports = fault.diagnostics
        faults = list(map(str, mismatches(source, reports)))
        is_rewrite = self.file.name.startswith("rewrite.")
        if module and is_rewrite:
            faults += self.rewrite(module)
        if module and (is_rewrite or self.file.name == "ops.mlir"):
            printed = module.text()
            faults += [
                f"'{line}' is not in\n{printed}"
                for line in re.findall(r"// CHECK[-A-Z]*: (.*)", self.text)
                if line not in printed
            ]
            for text in (printed, module.text(generic=True)):
                if Module(Source("<printed>", text)).text() != printed:
                    faults.append(f"this does not read back the same:\n{text}")
        return faults

    def rewrite(self, module: Module) -> list[str]:
        from opgen.equivalence import differences

        before, dialect = Module(module.source), self.file.parent.parent.name
        try:
            run_passes(module, f"apply-rewrites{{only={dialect}.{self.file.parent.name}.{self.name}}}")
        except Error as fault:
            return [str(fault)]
        return ["the rewrite did not apply"] if str(module) == str(before) else differences(before, module, dialect)


def suite_cases(folder: Path) -> list[SuiteCase]:
    """The cases under a project's generated/tests. The project is loaded, so it need not be installed."""
    load_project(folder.parents[1])
    return [
        SuiteCase(file, match[1], section)
        for file in sorted(folder.glob("*/*/*.mlir"))
        for section in file.read_text("utf-8").split("\n\n")
        if (match := FUNCTION.search(section))
    ]
