"""Regenerate generated/ from opdefs/, and say which ops each target's lowering still lacks."""

from __future__ import annotations

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

from opgen.cli.progress import working
from opgen.emit.coverage import Coverage
from opgen.emit.project import build
from opgen.runtime.diagnostics import Error
from opgen.spec.model import camel

STUBS_SHOWN = 3
POLL_SECONDS = 0.2


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen build", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and exit 1 if generated/ is stale")
    mode.add_argument("--watch", action="store_true", help="build again whenever a spec or a lowering changes")
    parser.add_argument("--stubs", action="store_true", help="print a stub for every op that a target lacks")
    parser.add_argument("--project", type=Path, default=Path(), metavar="DIR", help="the project, if not this folder")
    options = parser.parse_args(arguments)
    with working("checking"):
        stale = build(options.project, check=True) if options.check else []
    if stale:
        sys.stderr.write("".join(f"error: generated/{name} is stale\n" for name in stale) + "note: run `opgen build`\n")
        return 1
    if options.check:
        print("generated/ is up to date")
    elif options.watch:
        watch(options.project, options.stubs)
    else:
        build_and_report(options.project, options.stubs)
    return 0


def build_and_report(root: Path, all_stubs: bool) -> None:
    targets: list[Coverage] = []
    with working("building"):
        changed = build(root, notify=targets.append)
    print(f"updated {len(changed)} files in generated/" if changed else "generated/ is up to date")
    for target in (target for target in targets if target.missing):
        print(gaps(target, len(target.missing) if all_stubs else STUBS_SHOWN))


def gaps(target: Coverage, stubs: int) -> str:
    dialect, missing = target.dialect.name, target.missing
    names = ", ".join(op.name for op in missing)
    if target.home:
        place = f"{target.home.node.name} in {target.home.file}"
    else:
        place = f"a subclass of opgen_dialects.{dialect}.lowering.{camel(target.target)}Skeleton in lowerings/"
    lines = [f"{dialect}: the target {target.target} lacks {len(missing)} of {len(target.ops)} ops: {names}"]
    lines += [f"note: add to {place}:\n", *map(target.stub, missing[:stubs])]
    return "\n".join(lines + ["note: `opgen build --stubs` prints the rest"] * (len(missing) > stubs))


def stamps(root: Path) -> dict[Path, tuple[int, int]]:
    found = {}
    for pattern in ("opdefs/**/*.y*ml", "lowerings/**/*.py"):
        for path in root.glob(pattern):
            with suppress(OSError):  # an editor is replacing it
                found[path] = path.stat().st_mtime_ns, path.stat().st_size
    return found


def watch(root: Path, all_stubs: bool) -> None:
    """Until it is interrupted. A wrong spec is reported, and leaves generated/ as it was."""
    seen = None
    while True:
        if seen != (seen := stamps(root)):
            try:
                build_and_report(root, all_stubs)
            except (Error, OSError) as fault:
                print(fault if isinstance(fault, Error) else f"error: {fault}", file=sys.stderr, flush=True)
            print("watching opdefs/ and lowerings/", flush=True)
        time.sleep(POLL_SECONDS)
