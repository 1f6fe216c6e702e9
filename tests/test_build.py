"""`opgen build`: what it writes, and what it says about a wrong spec."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opgen
from checking import ROOT
from opgen.emit.project import build, generate

PICK = """\
pick:
  operands:
    data: Tensor
  attributes:
    axis: {type: i64, default: 0}
  rules:
    axis_in_range:
      check: -data.rank <= axis < data.rank
      message: axis {axis} is out of range for rank {data.rank}
  results:
    output:
      shape: data.shape[axis:]
      element: data.element
  examples:
    - {data: "tensor<4x8xf32>"}
"""


def snapshot(root):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in (root / "generated").rglob("*") if path.is_file()
    }


def test_only_changed_files_are_written_and_only_generated_ones_are_removed(project, command):
    root = project(ops=PICK, more=PICK.replace("pick", "other"))
    assert command("build", "--check")[0] == 1
    assert not (root / "generated").exists()
    assert command("build")[0] == command("build", "--check")[0] == 0
    (mine := root / "generated/tests/demo/other/notes.txt").write_text("mine")
    before = snapshot(root)
    assert build(root) == []
    assert snapshot(root) == before

    (root / "opdefs/demo/more.yaml").unlink()
    assert "generated/tests/demo/other/ops.mlir is stale" in command("build", "--check")[2]
    build(root)
    assert list(mine.parent.iterdir()) == [mine]
    kept = root / "generated/tests/demo/pick/ops.mlir"
    assert snapshot(root)[kept] == before[kept]


def test_a_failed_build_leaves_the_output_whole(project, command, monkeypatch):
    build(root := project(ops=PICK))
    before = snapshot(root)
    project(ops=PICK.replace("data.rank <=", "dat.rank <="))
    assert command("build")[0] == 1

    project(ops=PICK.replace("pick", "renamed"))
    write = Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, data: write(Path("/dev/full") if "rules" in path.name else path, data)
    )
    status, _, err = command("build")
    assert (status, "No space left on device" in err, snapshot(root)) == (1, True, before)


def test_output_does_not_depend_on_hashing(process, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    assert process("-m", "opgen", "build", "--check", cwd=ROOT).returncode == 0


def test_a_wrong_spec_reads_like_a_compiler_error(project, command):
    project(ops=PICK.replace("-data.rank", "-dat.rank"))
    assert command("build")[2] == (
        "opdefs/demo/ops.yaml:8:15: error: pick has no operand or attribute 'dat'\n"
        "      check: -dat.rank <= axis < data.rank\n"
        "              ^~~\n"
        "note: did you mean 'data'?\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("  operands:", "  operand:", "2:3: error: unknown key 'operand'"),
        ("  results:", "  rules: {}\n  results:", "10:3: error: duplicate key 'rules'"),
        ("data: Tensor", "data: Tensor[f33]", "3:18: error: no type or constraint is called 'f33'"),
        ("type: i64", "type: Optional[i64]", "error: did not find expected"),
        ("< data.rank\n", "< data.shape\n", "8:14: error: this mixes int and list of int"),
        ("< data.rank\n", "< __import__('os')\n", "8:35: error: this is not a function of the rule language"),
        ("< data.rank\n", "< data.__class__\n", "8:35: error: Tensor has no '__class__'"),
        ("< data.rank\n", "< 9**9**9\n", "8:35: error: the operators are"),
        ("{axis} is", "{axes} is", "9:22: error: pick has no operand or attribute 'axes'"),
        (
            "  rules:\n",
            "  rules:\n    always: {check: data.rank >= 0, message: m}\n",
            "7:5: error: nothing breaks the rule 'always'",
        ),
        ('f32>"}', 'f32>", axis: 7}', "15:8: error: this example breaks the rule 'axis_in_range'"),
        ("  examples:", "  extends: pick\n  examples:", "14:12: error: `extends` goes round in a circle"),
        ("  examples:", "  traits: [Puer]\n  examples:", "14:12: error: there is no trait 'Puer'"),
        (
            "  examples:",
            "  format: $data attr-dict\n  examples:",
            "14:11: error: the format of pick lacks type($data), type($output)",
        ),
        (
            "  rules:",
            "    flag: unit\n  format: $data $flag attr-dict type($data) type($output)\n  rules:",
            "7:17: error: 'flag' may be absent",
        ),
        (
            "  examples:",
            "  format: $data (`,` $axis^)? `,` attr-dict type($data) type($output)\n  examples:",
            "14:17: error: this is optional, but what follows also starts with ','",
        ),
    ],
)
def test_a_fault_in_a_spec_is_located(project, command, old, new, expected):
    project(ops=PICK.replace(old, new, 1))
    status, _, err = command("build")
    assert (status, expected in err) == (1, True), err


def test_the_faults_of_a_run_come_together(project, command):
    project(one=PICK.replace("-data", "-dat"), two=PICK.replace("pick", "other").replace("data.element", "data.elem"))
    assert command("build")[2].count("error:") == 2


def test_a_later_format_version_is_refused(project, command):
    project(dialect="version: 2\n")
    assert "this opgen reads version 1 of the spec format, not 2" in command("build")[2]


def test_a_spec_saved_on_windows_gives_the_same_output(project):
    clean = generate(root := project(ops=PICK))
    (root / "opdefs/demo/ops.yaml").unlink()
    (root / "opdefs/demo/ops.yml").write_bytes(("\ufeff# é\n" + PICK).rstrip().replace("\n", "\r\n").encode())
    assert generate(root) == clean


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    root = tmp_path_factory.mktemp("damaged")
    shutil.copytree(
        ROOT / "opdefs/migraphx",
        root / "opdefs/migraphx",
        ignore=lambda _, names: set(names) - {"dialect.yaml", "indexing.yaml"},
    )
    shutil.copy(ROOT / "opdefs/traits.yaml", root / "opdefs")
    return root


@settings(max_examples=120)
@given(data=st.data())
def test_a_damaged_spec_gives_an_error_or_valid_python(scratch, data):
    file = data.draw(st.sampled_from(sorted(scratch.rglob("*.yaml"))))
    text = file.read_text()
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    file.write_text(
        text[:start]
        + data.draw(st.sampled_from(["", "x", "[]", "{", "0", ": ", "\n", "~", '"', "on"]))
        + text[start + length :]
    )
    try:
        for name, code in generate(scratch).items():
            assert not name.endswith(".py") or compile(code, name, "exec")
    except opgen.Error as fault:
        assert all(report.place for report in fault.diagnostics)
    finally:
        file.write_text(text)
