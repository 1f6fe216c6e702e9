import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")
ROOT = Path(__file__).parents[1]


@pytest.fixture(params=["reference", "cpu", "gpu"])
def target(request):
    return request.param


@pytest.fixture(params=["cpu", "gpu"])
def compiled(request):
    """The targets that are checked against the reference."""
    return request.param


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder. Gives its status, output and errors."""
    from opgen.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=None):
        if text is not None:
            Path("in.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
            arguments = (arguments[0], "in.mlir", *arguments[1:])
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def project(tmp_path):
    """Writes a project with the standard traits and the given files of opdefs/."""

    def write(**files):
        (tmp_path / "opdefs/demo").mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "opdefs/traits.yaml", tmp_path / "opdefs")
        for name, text in ({"dialect": "version: 1\n"} | files).items():
            (tmp_path / f"opdefs/demo/{name}.yaml").write_text(text)
        return tmp_path

    return write


@pytest.fixture
def process():
    """Runs Python in a process of its own, which a project or another Triton mode needs."""

    def run(*arguments, text="", cwd=None, without=()):
        environment = {name: value for name, value in os.environ.items() if name not in without}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, input=text, capture_output=True, text=True, cwd=cwd, env=environment)

    return run
