"""Parse and verify MLIR, run passes in the order given, and print the result.

Any other option names a pass, native or not: --cse, --migraphx-to-linalg, --canonicalize="max-iterations=2".
Options take one dash or two.
"""

from __future__ import annotations

import argparse
import gc
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from opgen.cli.progress import working
from opgen.cli.streams import add_project_option, natural, read_input, write_output
from opgen.runtime import plugins
from opgen.runtime.context import context
from opgen.runtime.diagnostics import Diagnostic, Error, Source
from opgen.runtime.expected import mismatches
from opgen.runtime.module import Module
from opgen.runtime.passes import Pass, checked, parse_pipeline, run_pass

SPLIT_MARK = "// -----"
SWITCHES = {
    "split-input-file": f"treat each part between `{SPLIT_MARK}` lines as a file of its own",
    "verify-diagnostics": "check the diagnostics against the file's expected-error comments and the like",
    "verify-each": "verify after each pass (the default; --verify-each=false verifies only at the end)",
    "allow-unregistered-dialect": "accept ops of unknown dialects, in generic form",
    "mlir-print-op-generic": "print every op in generic form",
    "print-irdl-form": "print the generic form that mlir-opt reads with the IRDL of `opgen export`",
    "mlir-print-debuginfo": "keep and print locations",
    "mlir-print-local-scope": "print attributes and locations in place, without aliases",
    "mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-timing": "print the time of each step to standard error",
    "mlir-disable-threading": "has no effect, since passes always run on one thread",
}
TRUTH = {"": True, "1": True, "true": True, "0": False, "false": False}
ELIDE = "mlir-elide-elementsattrs-if-larger"
VALUED = ("o", "project", "pass-pipeline", "mlir-print-ir-before", "mlir-print-ir-after", ELIDE)


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "opgen opt", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("file", nargs="?", default="-")
    parser.add_argument("-o", default="-", metavar="OUT")
    parser.add_argument("--pass-pipeline", metavar="P", help="such as 'builtin.module(func.func(cse),canonicalize)'")
    for when in ("before", "after"):
        parser.add_argument(
            f"--mlir-print-ir-{when}", action="append", default=[], metavar="PASS,...", help=f"only {when} these passes"
        )
    parser.add_argument(f"--{ELIDE}", dest="most", type=natural, metavar="N", help="leave out larger constants")
    add_project_option(parser)
    for name, text in SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    parser.set_defaults(verify_each=True)
    return parser


def parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, Source, list[Pass]]:
    """Passes are picked out here, since their order matters and argparse cannot know their names."""
    parser, rest, off = command_line(), [], []
    requests: list[tuple[str, str]] = []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or word == "-":
            rest.append(word)
        elif name in ("h", "help"):
            parser.epilog = "passes from plugins:\n" + "".join(f"  --{name}\n" for name in plugins.names("passes"))
            rest.append("--help")
        elif name in SWITCHES:
            if value.lower() not in TRUTH:
                parser.error(f"--{name} is true or false, not '{value}'")
            off += [] if TRUTH[value.lower()] else [name.replace("-", "_")]
            rest.append(f"--{name}")
        elif name in VALUED:
            if not equals and not (value := next(words, "")):
                parser.error(f"{word} needs a value")
            requests += [(name, value)] * (name == "pass-pipeline")
            rest.append(f"{'-' if name == 'o' else '--'}{name}={value}")
        else:
            requests.append((name, value))
    options = parser.parse_args(rest)
    vars(options).update(dict.fromkeys(off, False))
    source = read_input(options)
    steps: list[Pass] = []
    try:
        for name, value in requests:
            steps += parse_pipeline(value) if name == "pass-pipeline" else [checked(Pass(name, value))]
    except Error as fault:
        parser.exit(2, f"{fault}\n")
    return options, source, steps


def parts(source: Source) -> Iterator[Source]:
    line = 0
    for text in re.split(f"{SPLIT_MARK}(?!-)", source.text):
        yield Source(source.name, text, line)
        line += text.count("\n")


class Driver:
    def __init__(self, options: argparse.Namespace, steps: list[Pass]) -> None:
        self.options, self.steps = options, steps
        self.seconds: Counter[str] = Counter()

    @contextmanager
    def timed(self, label: str) -> Iterator[None]:
        start = time.perf_counter()
        with working(label):
            yield
        self.seconds[label] += time.perf_counter() - start  # type: ignore[assignment]

    def text(self, module: Module) -> str:
        options = self.options
        if options.print_irdl_form:
            return str(module.ir.operation.get_asm(assume_verified=True, print_generic_op_form=True))
        return module.text(
            options.mlir_print_op_generic, options.mlir_print_debuginfo, options.mlir_print_local_scope, options.most
        )

    def dump(self, module: Module, step: Pass, when: str) -> None:
        named = ",".join(getattr(self.options, f"mlir_print_ir_{when}")).split(",")
        if step.name in named or getattr(self.options, f"mlir_print_ir_{when}_all"):
            module.verify()
            print(f"// -----// IR Dump {when.title()} {step.name} //----- //\n{self.text(module)}", file=sys.stderr)

    def process(self, source: Source) -> tuple[str | None, list[Diagnostic]]:
        """The output for one part of the file, unless it failed, and its diagnostics."""
        warnings: list[Diagnostic] = []
        try:
            with self.timed("parse and verify"):
                module = Module(source, keep_locations=self.options.mlir_print_debuginfo)
            warnings = module.warnings
            for step in self.steps:
                self.dump(module, step, "before")
                with self.timed(step.name):
                    run_pass(module, step, verify=self.options.verify_each or step is self.steps[-1])
                self.dump(module, step, "after")
            with self.timed("print"):
                return self.text(module), warnings
        except Error as fault:
            return None, [*warnings, *fault.diagnostics]


def main(arguments: list[str]) -> int:
    gc.disable()  # the many small objects of a translation hold no cycles, and collecting them costs a tenth of the run
    try:
        return optimize(*parse_arguments(arguments))
    finally:
        gc.enable()


def optimize(options: argparse.Namespace, source: Source, steps: list[Pass]) -> int:
    context().allow_unregistered_dialects = options.allow_unregistered_dialect
    driver, outputs, failed = Driver(options, steps), [], False
    for part in parts(source) if options.split_input_file else [source]:
        output, reports = driver.process(part)
        if options.verify_diagnostics:
            reports = mismatches(part, reports)
        failed |= any(report.severity == "error" for report in reports)
        outputs.append(output or "")
        for report in reports:
            print(report, file=sys.stderr)
    if not failed or options.o == "-":
        write_output(options.o, f"\n{SPLIT_MARK}\n".join(outputs))
    if options.mlir_timing:
        for label, seconds in [*driver.seconds.items(), ("total", driver.seconds.total())]:
            print(f"{seconds:10.4f} s  {label}", file=sys.stderr)
    return int(failed)
