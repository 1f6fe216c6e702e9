"""Moves a build's drafts into place. It runs as a process of its own, so that it ends its work if the build is killed.

It imports nothing of opgen's, and so starts at once.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

PLAN = "plan.json"


def move_in(drafts: Path) -> None:
    """The plan names the file that each draft becomes, and the stale files, which go before the last draft moves."""
    folder = drafts.parent
    names, stale = json.loads((drafts / PLAN).read_bytes())
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for i, name in enumerate(names):
        for old in stale if i == len(names) - 1 else ():
            remove(folder / old, folder)
        (drafts / f"{i}.{Path(name).name}").replace(folder / name)
    remove(drafts / PLAN, folder)


def remove(path: Path, top: Path) -> None:
    """Delete a file, its cached bytecode, and the folders that this leaves empty."""
    cache = path.parent / "__pycache__"
    for file in (path, *cache.glob(f"{path.stem}.*.pyc")):
        file.unlink()
    for folder in (cache, *path.parents):
        if folder != top and folder.is_relative_to(top) and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


if __name__ == "__main__":
    try:
        move_in(Path(sys.argv[1]))
    except OSError as fault:
        sys.exit(f"{fault.filename}: {fault.strerror}")
