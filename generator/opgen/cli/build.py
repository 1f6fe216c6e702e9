"""Regenerate generated/ from opdefs/."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from opgen.emit.project import build


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen build", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if generated/ is stale")
    parser.add_argument("--project", type=Path, default=Path(), metavar="DIR", help="the project, if not this folder")
    options = parser.parse_args(arguments)
    changed = build(options.project, options.check)
    if options.check and changed:
        print(
            *(f"error: generated/{name} is stale" for name in changed),
            "note: run `opgen build`",
            sep="\n",
            file=sys.stderr,
        )
        return 1
    print(f"updated {len(changed)} files in generated/" if changed else "generated/ is up to date")
    return 0
