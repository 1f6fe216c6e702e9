"""The examples in the manual work."""

import re

import pytest

from checking import ROOT
from opgen.emit.project import generate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)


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
    ours = {name: (ROOT / f"opdefs/migraphx/{name}.yaml").read_text() for name in ("dialect", "elementwise")}
    if specs[0].startswith("version:"):
        ours = {"dialect": specs.pop(0)}
    files = generate(project(**ours, **{f"example{i}": spec for i, spec in enumerate(specs)}))
    assert [spec for spec in specs if f"tests/demo/{spec.partition(':')[0]}/ops.mlir" not in files] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    assert [link for link in re.findall(r"\]\(([^):]+)\)", page.read_text()) if not (page.parent / link).exists()] == []
