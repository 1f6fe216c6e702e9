"""`opgen init`, and what `opgen build` tells the author of a project. test_docs.py runs the tutorial."""

from pathlib import Path

import pytest

from checking import ROOT
from opgen.cli import build


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("my-ops", "'my-ops' cannot name a dialect"),
        ("../up", "cannot name a dialect"),
        ("class", "cannot name a dialect"),
        ("math", "there is already a dialect called 'math'"),
        ("migraphx", "there is already a dialect called 'migraphx'"),
        ("mine", "mine already exists here"),
    ],
)
def test_init_refuses_a_bad_name_and_writes_nothing(command, name, expected):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("kept")
    status, _, err = command("init", name)
    assert (status, expected in err, list(map(str, Path().rglob("*")))) == (1, True, ["mine", "mine/README.md"])


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_a_new_project_is_complete_and_a_new_op_gets_a_stub(command):
    assert command("init", "toy")[0] == 0
    assert command("build", "--project", "toy")[1] == "generated/ is up to date\n"
    lowering = Path("toy/lowerings/toy_lowerings/to_arith.py").read_bytes()
    Path("toy/opdefs/toy/more.yaml").write_text("split: {operands: {in: 'Variadic[f32]'}, results: {a: f32, b: i1}}")
    stub = "    def split(self, op: SplitOp, in_: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:\n"
    assert stub in command("build", "--project", "toy")[1]
    assert "| arith | 2 of 3 | split |" in Path("toy/generated/docs/toy.md").read_text()
    assert Path("toy/lowerings/toy_lowerings/to_arith.py").read_bytes() == lowering


def test_mypy_points_at_the_lowerings_that_must_follow_a_renaming(command, process, monkeypatch):
    command("init", "toy")
    edit("toy/opdefs/toy/ops.yaml", "lhs", "left")
    edit("toy/opdefs/toy/ops.yaml", "times", "copies")
    command("build", "--project", "toy")
    monkeypatch.setenv("MYPYPATH", str(ROOT / "generator"))
    errors = [line for line in process("-m", "mypy", cwd="toy").stdout.splitlines() if ": error:" in line]
    assert len(errors) == 2, errors
    assert 'Signature of "add" incompatible' in errors[0] and '"RepeatOp" has no attribute "times"' in errors[1]


def test_watch_reports_a_wrong_spec_and_builds_the_mended_one(command, monkeypatch):
    command("init", "toy")
    edits = iter([("[Pure, Comm", "[Puer, Comm"), ("[Puer, Comm", "[Pure, Comm"), None, ("The sum", "The total")])

    def between_polls(_):
        if (change := next(edits, "stop")) == "stop":
            raise KeyboardInterrupt
        if change:
            edit("toy/opdefs/toy/ops.yaml", *change)

    monkeypatch.setattr(build.time, "sleep", between_polls)
    status, out, err = command("build", "--project", "toy", "--watch")
    assert (status, out.count("watching"), err.count("error: there is no trait 'Puer'")) == (130, 4, 1)
    assert "The total" in Path("toy/generated/docs/toy.md").read_text()
