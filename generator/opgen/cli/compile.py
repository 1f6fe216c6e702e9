"""Write the functions of a file as source code for a target: for gpu, a module that needs only torch and triton."""

from __future__ import annotations

import argparse

from opgen.cli.progress import working
from opgen.cli.streams import add_project_option, read_module, write_output
from opgen.execution.kernel import choose_function, functions_of
from opgen.execution.layout import signature_of
from opgen.runtime import plugins
from opgen.runtime.diagnostics import Error


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen compile", description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--arch", help="such as sm_80, sm_90 (the default) or gfx942")
    parser.add_argument("--function", metavar="F", help="only this function")
    parser.add_argument("-o", default="-", metavar="kernel.py")
    add_project_option(parser)
    options = parser.parse_args(arguments)

    module = read_module(options)
    target = plugins.find("targets", options.target)
    if not hasattr(target, "source"):
        raise Error.at(
            None, f"target '{options.target}' writes no source code", "use `opgen run`, or `opgen.compile` in Python"
        )
    functions = [choose_function(module, options.function)] if options.function else list(functions_of(module).values())
    with working("compiling"), module.reporting():
        text = target.source([(function, signature_of(function)) for function in functions], module, options.arch)
    write_output(options.o, text)
    return 0
