"""The examples in the manual work."""

import re

import pytest

from checking import ROOT
from opgen.emit.project import generate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = ((page, text) for page in PAGES for text in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S))
    return [pytest.param(text, id=page.stem) for page, text in found]


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(code, {})


@pytest.mark.parametrize("spec", blocks("yaml"))
def test_specs(spec, project):
    ours = {name: (ROOT / f"opdefs/migraphx/{name}.yaml").read_text() for name in ("dialect", "elementwise")}
    assert f"tests/demo/{spec.partition(':')[0]}/invalid.mlir" in generate(project(**ours, example=spec))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    assert [link for link in re.findall(r"\]\(([^):]+)\)", page.read_text()) if not (page.parent / link).exists()] == []
