"""The examples in the manual work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from checking import ROOT
from opgen.emit.project import generate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


TUTORIAL = ROOT / "docs/tutorial.md"


def blocks_of(page, language):
    """Those of the tutorial make sense only in its order."""
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S) * (page != TUTORIAL)


def blocks(language):
    return [pytest.param(text, id=page.stem) for page in PAGES for text in blocks_of(page, language)]


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(code, {})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "yaml")], ids=lambda page: page.stem)
def test_specs(page, project):
    """A page's specs make one dialect: with its own dialect.yaml, or else with migraphx's."""
    specs = blocks_of(page, "yaml")
    ours = {
        name: (ROOT / f"opdefs/migraphx/{name}.yaml").read_text() for name in ("dialect", "constants", "elementwise")
    }
    if specs[0].startswith("version:"):
        ours = {"dialect": specs.pop(0)}
    files = generate(project(**ours, **{f"example{i}": spec for i, spec in enumerate(specs)}))
    assert [spec for spec in specs if f"tests/demo/{spec.partition(':')[0]}/ops.mlir" not in files] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    assert [
        link for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_the_tutorial(tmp_path):
    """A block after "`PATH`:" is added to that file. Each command must print the lines under it."""
    shutil.copytree(ROOT / "examples", tmp_path / "checkout/examples", ignore=shutil.ignore_patterns("generated"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, folder = os.environ | {"CHECKOUT": str(tmp_path / "checkout"), "PATH": path}, tmp_path
    for file, text in re.findall(r"(?:`([\w/.]+)`:\n\n)?```\w+\n(.*?)```", TUTORIAL.read_text(), re.S):
        if file:
            with (folder / file).open("a") as stream:
                stream.write("\n" + text if stream.tell() else text)
        for command, *expected in (step.splitlines() for step in re.split(r"^\$ ", text, flags=re.M)[1:]):
            done = subprocess.run(
                f"{command} 2>&1 && pwd", shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
            )
            assert [line for line in expected if line not in done.stdout] == [], done.stdout
            assert done.returncode == ("clamps.mlir" in command), done.stdout
            folder = folder if done.returncode else Path(done.stdout.splitlines()[-1])
