"""`opgen build`: what it writes, and what it says about a wrong spec."""

import importlib
import re
import shutil
import sys
from pathlib import Path
from random import Random

import pytest

import opgen
from checking import ROOT
from opgen.emit.project import build, generate
from opgen.spec.schema import KEYS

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
        ("  operands:", "  summary:\xa0Picks.\n  operands:", "a no-break space"),
        ("  operands:", "  operand:", "2:3: error: unknown key 'operand'"),
        ("  results:", "  rules: {}\n  results:", "10:3: error: duplicate key 'rules'"),
        ("data: Tensor", "data: Tensor[f33]", "3:18: error: no type or constraint is called 'f33'"),
        ("  rules:", "    data2: {type: elements, default: 0}\n  rules:", "6:38: error: expected a dense elements"),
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


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("include: [dialect.yaml]", "2:11: error: `include` goes round in a circle: dialect.yaml -> dialect.yaml"),
        ("include: [standrd]", "2:11: error: there is no file 'standrd' to include"),
        ("constraints: {A: B | f32, B: A}", "error: constraint 'A' is defined in terms of itself"),
        ("enums: {E: {cases: {a: 1, b: 0x1}}}", "2:27: error: an enum's cases, and their numbers, must differ"),
        ("enums: {E: {bits: true, cases: {a: 3}}}", "each case of a bit enum is one bit"),
        ("types: {t: {let: {a: b, b: a}}}", "2:22: error: `let` goes round in a circle: a -> b"),
        ("types: {t: {let: {a: b, b: 1}}}", "2:22: error: 'b' comes after 'a'"),
        ("types: {view: }", "2:9: error: 'view' would be the class View, which is taken"),
        ("constraints: {A: Tensor[f32]}", "quote any text that holds brackets"),
        ("native: true", "MLIR has no dialect called 'demo'"),
    ],
)
def test_a_fault_in_a_dialect_is_located(project, command, dialect, expected):
    project(dialect=f"version: 1\n{dialect}\n")
    assert expected in (err := command("build")[2]), err


def imported(files, folder):
    """Run each module of the one dialect in `files`. Gives the names in the package."""
    folder.mkdir(exist_ok=True)
    shutil.rmtree(package := folder / "checked", ignore_errors=True)
    package.mkdir()
    for name, text in files.items():
        if name.startswith("opgen_dialects/"):
            (package / Path(name).name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        try:
            modules = [importlib.import_module(f"checked.{path.stem}") for path in package.glob("[a-z]*.py")]
            return modules and sys.modules["checked"]
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "checked"]:
                del sys.modules[name]


def test_awkward_names_and_text_stay_what_they_are(project, tmp_path):
    prose = r"""a "b" '''c''' \n {{d}} {% e %} | <f> \ """.strip()
    spec = f"""class:
  summary: >-
    {prose}
  deprecated: >-
    {prose}
  operands: {{lambda: f32, property: f32, on: Int}}
  attributes:
    no: {{type: string, default: '"two  spaces \\\\"'}}
"""
    dialect = "version: 1\ntypes: {int: {parameters: {width: i64, NAME: bool}, examples: ['<3, true>']}}"
    files = generate(project(dialect=dialect, ops=spec))
    view = imported(files, tmp_path / "packages").ClassOp
    assert view.__doc__ == f"{prose} Deprecated: {prose}"
    assert view.DEFINITION.attributes[0].default == "two  spaces \\"
    assert {"lambda_", "property_", "on", "no"} <= vars(view).keys()
    assert r"\\n {{d}} {% e %} \| \<f\>" in files["docs/demo.md"]


def test_lit_runs_the_suites_from_any_folder_and_takes_no_text_for_a_command(tmp_path, process, monkeypatch):
    (specs := tmp_path / "my project/opdefs/demo").mkdir(parents=True)
    (specs / "dialect.yaml").write_text("version: 1\n")
    (specs / "ops.yaml").write_text("""o:
  attributes: {n: i64, s: string}
  rules: {r: {check: n > 0, message: "cannot RUN: false"}}
  examples: [{n: 1, s: '"XFAIL: *"'}]
""")
    build(tmp_path / "my project")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    done = process("-c", "from lit.main import main; main()", "-v", tmp_path / "my project/generated/tests")
    assert "Passed: 2 (100" in done.stdout, done.stdout


DAMAGE = ["", "x", "[]", "{", "0", ": ", "\n", "~", '"', "on", "`", "$", "(", "^", "\\", "-1", "{a: b}"]
AWKWARD = (
    "class None self op result name type Type ir kinds reader text V shape element count build View Pattern".split()
)


@pytest.mark.parametrize("seed", range(90))
def test_a_damaged_spec_gives_an_error_or_code_that_imports(tmp_path, seed):
    random = Random(seed)
    source, kept = random.choice(
        [
            ("opdefs/migraphx", ["indexing.yaml"]),
            ("opdefs/tosa", ["gathers.yaml"]),
            ("examples/tally/opdefs/tally", ["numbers.yaml", "control.yaml"]),
            ("tests/projects/ods/opdefs/ods", []),
        ]
    )
    (folder := tmp_path / "opdefs" / Path(source).name).mkdir(parents=True)
    shutil.copy(ROOT / "opdefs/traits.yaml", folder.parent)
    texts = {name: (ROOT / source / name).read_text() for name in ("dialect.yaml", *kept)}
    name = random.choice(sorted(texts))
    if seed % 3:
        start = random.randrange(len(texts[name]))
        texts[name] = texts[name][:start] + random.choice(DAMAGE) + texts[name][start + random.randrange(12) :]
    else:
        old, new = random.choice(sorted(set(re.findall(r"(\w+):", texts[name])) - KEYS)), random.choice(AWKWARD)
        texts = {name: re.sub(rf"\b{old}\b", new, text) for name, text in texts.items()}
    for name, text in texts.items():
        (folder / name).write_text(text)
    try:
        assert imported(generate(tmp_path), tmp_path / "packages").DIALECT
    except opgen.Error as fault:
        assert all(report.place for report in fault.diagnostics)


NAMES = """\
version: 1
enums:
  size: {cases: [_1d, _2d], attribute: size}
types:
  coro.id: {}
  coro.state: {parameters: {n: i64}, examples: ["<1>"]}
  type: {}
  attribute: {}
  box: {parameters: {n: i64}, examples: ["<1>"]}
attributes:
  box: {parameters: {n: i64}, examples: ["<2>"]}
  a.b: {parameters: {n: i64}, format: "$n", examples: ["3"]}
"""
USE = """\
use:
  operands: {a: CoroId, b: CoroState, c: TypeType, d: AttributeType, e: Box}
  attributes: {size: size, box: BoxAttr, ab: AB}
  examples:
    - {a: "!demo.coro.id", b: <1>, c: "!demo.type", d: "!demo.attribute", e: <1>, size: _2d, box: <2>, ab: 3}
"""


def test_the_names_that_ods_allows(project, process):
    build(root := project(dialect=NAMES, ops=USE))
    printed = process("-m", "opgen", "opt", "--project", root, root / "generated/tests/demo/use/ops.mlir").stdout
    assert (
        "{ab = #demo<a.b 3>, box = #demo.box<2>, size = #demo.size<_2d>}"
        " : !demo.coro.id, <1>, !demo.type, !demo.attribute, <1>"
    ) in printed


def test_anchors_and_merge_keys_give_the_same_output(project):
    plain = generate(project(ops=PICK + PICK.replace("pick", "other")))
    assert generate(project(ops=PICK.replace("pick:", "pick: &pick") + "other: {<<: *pick}")) == plain
