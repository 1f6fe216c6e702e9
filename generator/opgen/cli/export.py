"""Write a dialect as IRDL, which `mlir-opt --irdl-file` loads, and list on standard error what that cannot express."""

from __future__ import annotations

import argparse
import re
import sys
from importlib.resources import files

from opgen.cli.streams import add_project_option, write_output
from opgen.runtime import plugins
from opgen.runtime.diagnostics import Error


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen export", description=__doc__)
    parser.add_argument("--irdl", required=True, metavar="DIALECT")
    parser.add_argument("-o", default="-", metavar="OUT")
    add_project_option(parser)
    options = parser.parse_args(arguments)

    for folder in options.project:
        plugins.load_project(folder)
    if plugins.find("dialects", options.irdl).is_native:
        raise Error.at(None, f"MLIR already has the dialect '{options.irdl}'")
    package = plugins.catalogue()["dialects"][options.irdl].partition(":")[0]
    text = (files(package) / "irdl.mlir").read_text("utf-8")
    write_output(options.o, text)
    print("IRDL has no custom syntax: give mlir-opt the output of `opgen opt --print-irdl-form`", file=sys.stderr)
    for left in re.findall(r"// Not in IRDL: (.*)", text):
        print(f"not in IRDL: {left}", file=sys.stderr)
    return 0
