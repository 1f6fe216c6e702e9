"""Start a project in ./NAME: a dialect with a few ops, a lowering, tests and a pyproject.toml. It is built at once."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from opgen.emit.project import build
from opgen.emit.python import environment, render
from opgen.runtime import plugins
from opgen.runtime.context import is_native
from opgen.runtime.diagnostics import Error
from opgen.spec.project import is_dialect_name

TEMPLATES = "init/"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("opgen init", description=__doc__)
    parser.add_argument("name", metavar="NAME", help="of the dialect, and of the folder")
    name = parser.parse_args(arguments).name
    if not is_dialect_name(name):
        raise Error.at(None, f"'{name}' cannot name a dialect", "use lower-case letters, digits and _, and no keyword")
    if is_native(name) or name in plugins.names("dialects"):
        raise Error.at(None, f"there is already a dialect called '{name}'")
    if (folder := Path(name)).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error.at(None, f"{name} already exists here", "opgen init writes only a new or empty folder")
    with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=".") as aside:
        draft = Path(aside, name)
        for template in environment().list_templates(filter_func=lambda template: template.startswith(TEMPLATES)):
            path = template.removeprefix(TEMPLATES).removesuffix(".j2").replace("DOT", ".").replace("NAME", name)
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_text(render(template, name=name), "utf-8")
        build(draft)
        draft.replace(folder)
    print(f"created {name}/. Next:\n  cd {name}\n  pytest\n  opgen opt --project . example.mlir --{name}-to-arith")
    return 0
