"""Runs passes, native ones and those of plugins, in any order.

A plugin's pass is a function of the MLIR module and of its options, which arrive as keyword strings. It raises
`Refusal` to fail, and then leaves the module as it was.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Iterator
from typing import NamedTuple

from opgen.runtime import plugins, symbols
from opgen.runtime.context import LOADED, context
from opgen.runtime.diagnostics import Error, suggest
from opgen.runtime.mlir import PassManager, ir
from opgen.runtime.module import Module

OWN_SHARES = {
    "canonicalize": "opgen.runtime.rewriting:canonicalize",
    "symbol-dce": "opgen.runtime.symbols:remove_unused",
}
"""What some of MLIR's passes cannot do for a dialect written in Python. Each says whether it changed anything."""
MOST_TURNS = 10
MISPLACED = re.compile("unable to schedule pass|schedule (a )?pass .*on an unsupported operation")
PIPELINE_TOKEN = re.compile(r"\s*(?:([\w.-]+)\s*(?:(\()|\{((?:[^{}]|\{[^{}]*\})*)\})?|([,)]))\s*")


class Pass(NamedTuple):
    name: str
    options: str = ""
    anchors: tuple[str, ...] = ()
    """The ops that a native pass is nested under, below the module."""

    def pipeline(self) -> str:
        nesting = ("builtin.module", *self.anchors)
        return f"{'('.join(nesting)}({self.name}{{{self.options}}}{')' * len(nesting)}"

    def keywords(self) -> dict[str, str]:
        pairs = (option.partition("=") for option in self.options.split())
        return {name.replace("-", "_"): value if equals else "true" for name, equals, value in pairs}


def parse_pipeline(text: str) -> Iterator[Pass]:
    """The passes of a pipeline such as `builtin.module(cse, func.func(canonicalize))`."""
    anchors: list[str] = []
    position = 0
    while position < len(text):
        match = PIPELINE_TOKEN.match(text, position)
        if not match or (match[4] == ")" and not anchors):
            raise Error.at(None, f"cannot read the pass pipeline at '{text[position:]}'")
        position = match.end()
        if match[2]:
            anchors.append(match[1])
        elif match[1]:
            yield checked(Pass(match[1], match[3] or "", tuple(anchors[anchors[:1] == ["builtin.module"] :])))
        elif match[4] == ")":
            anchors.pop()
    if anchors:
        raise Error.at(None, f"the pass pipeline never closes '{anchors[-1]}('")


def checked(step: Pass) -> Pass:
    """`step`, nested under func.func if that is where it runs. Raises if there is no such pass or option."""
    if step.name in plugins.names("passes"):
        known = list(inspect.signature(plugins.find("passes", step.name)).parameters)[1:]
        for option in step.keywords().keys() - set(known):
            raise Error.at(None, f"pass '{step.name}' has no option '{option}'", suggest(option, known))
        return step
    reason = ""
    for candidate in [step] if step.anchors else [step, step._replace(anchors=("func.func",))]:
        try:
            PassManager.parse(candidate.pipeline(), context())
        except ValueError as fault:
            reason = reason or str(fault)
        else:
            return candidate
    if "does not refer to a registered pass" in reason:
        raise Error.at(None, f"unknown option or pass '{step.name}'", suggest(step.name, plugins.names("passes")))
    raise Error.at(None, f"cannot run '{step.name}' with the options '{step.options}': {reason.strip()}")


def run_pass(module: Module, step: Pass, verify: bool = True) -> None:
    with module.reporting():
        if step.name in plugins.names("passes"):
            plugins.find("passes", step.name)(module.ir, **step.keywords())
            if verify:
                symbols.KNOWN.set({})
                module.ir.operation.verify()
            return
        try:
            run_native(module.ir, step, verify)
        except ir.MLIRError as fault:
            # MLIR says that a pass is for functions of any dialect only when it is about to run.
            if step.anchors or not MISPLACED.search(str(fault)):
                raise
            run_native(module.ir, step._replace(anchors=("func.func",)), verify)


def run_native(module: ir.Module, step: Pass, verify: bool) -> None:
    """MLIR's pass takes turns with opgen's share of it, since each may open the way for the other."""
    native, share = PassManager.parse(step.pipeline()), OWN_SHARES.get(step.name)
    native.enable_verifier(verify)
    ours = pkgutil.resolve_name(share) if share and LOADED else lambda _: False
    ours(module)
    for _ in range(MOST_TURNS):
        native.run(module.operation)
        if not ours(module):
            break


def run_passes(module: Module, pipeline: str) -> None:
    """Run a pipeline, written as for `--pass-pipeline`; the outer `builtin.module(...)` may be left out."""
    if not (isinstance(module, Module) and isinstance(pipeline, str)):
        raise TypeError("run_passes takes a module from opgen.parse, and a pipeline as one string")
    for step in list(parse_pipeline(pipeline)):
        run_pass(module, step)
