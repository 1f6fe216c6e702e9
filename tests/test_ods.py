"""`opgen import` and `opgen export`, against LLVM 22's own tools and .td files."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from checking import ROOT, programs
from opgen.cli import main
from opgen.emit.irdl import irdl
from opgen.spec.project import read_project

OPT = shutil.which("mlir-opt-22")
DIALECTS = Path(OPT or ".").resolve().parent.parent / "include/mlir/Dialect"
pytestmark = pytest.mark.skipif(
    not (OPT and shutil.which("llvm-tblgen-22") and DIALECTS.is_dir()),
    reason="needs Debian's llvm-22, mlir-22-tools and libmlir-22-dev",
)
UPSTREAM = {"math": "Math", "complex": "Complex", "index": "Index", "cf": "ControlFlow"}
SPLIT = "\n// -----\n"


def mlir_opt(text, *options):
    return subprocess.run([OPT, "--split-input-file", *options], input=text, capture_output=True, text=True)


def outcomes(done):
    """For each section, what was printed. Values are numbered, since C++ names some."""

    def numbered(text):
        text = re.sub(r"(%\w+):2 =", r"\1#0, \1#1 =", text)
        names = list(dict.fromkeys(re.findall(r"%[\w#]+", text)))
        return re.sub(r"%[\w#]+", lambda name: f"%{names.index(name[0])}", text).strip()

    return list(map(numbered, done.stdout.split(SPLIT.lstrip())))


@pytest.mark.parametrize(("name", "folder"), UPSTREAM.items())
def test_upstreams_dialects_behave_as_in_mlir_opt(tmp_path, capfd, process, name, folder):
    assert main(["import", str(DIALECTS / folder / f"IR/{folder}Ops.td"), "-o", str(tmp_path)]) == 0
    assert main(["build", "--project", str(tmp_path)]) == 0
    report = capfd.readouterr().out
    assert ", since " not in report
    in_cpp = re.findall(r"(?:its verifier|its format.*|CastOpInterface) \((.*)\)", report)
    suites = sorted((tmp_path / "generated/tests" / f"my_{name}").iterdir())
    files = [file for suite in suites if suite.name not in ", ".join(in_cpp).split(", ") for file in suite.iterdir()]
    cases = [case for file in files for case in file.read_text().split(SPLIT)]
    text = re.sub(r"^ *// (?!-).*\n", "", SPLIT.join(cases), flags=re.M)
    for options in [], ["--mlir-print-op-generic"]:
        ours = process("-m", "opgen", "opt", "--project", tmp_path, "--split-input-file", *options, text=text)
        ours.stdout = ours.stdout.replace(f"my_{name}", name)
        printed = outcomes(mlir_opt(text.replace(f"my_{name}", name), *options))
        assert outcomes(ours) == printed and len(printed) == len(cases)
    assert [not each for each in printed] == ["expected-error" in case for case in cases]


OWN = r"""
include "mlir/IR/OpBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
def Pond : Dialect { let name = "pond"; let cppNamespace = "::pond"; }
def Fish : TypeDef<Pond, "Fish"> {
  let mnemonic = "fish";
  let parameters = (ins "unsigned":$fins, "::mlir::Type":$scales);
  let assemblyFormat = "`<` $fins `,` $scales `>`";
}
def Bait : I32EnumAttr<"Bait", "", [I32EnumAttrCase<"Worm", 1, "worm">, I32EnumAttrCase<"Fly", 5, "fly">]>;
def Odd : Type<CPred<"isOdd($_self)">, "odd">;
def CatchOp : Op<Pond, "catch", [PredOpTrait<"it is daylight", CPred<"daylight()">>]> {
  let summary = [{It's "on": {no}, \ #1}];
  let arguments = (ins 2DTensorOf<[F32]>:$net, Odd:$luck, DefaultValuedAttr<Bait, "Bait::Fly">:$bait,
                       ConfinedAttr<I64Attr, [IntMinValue<1>]>:$tries);
  let results = (outs Fish:$fish);
  let assemblyFormat = "$net `,` $luck (`with` $bait^)? attr-dict `:` functional-type(operands, results)";
}
def Axes : DenseArrayAttrBase<"DenseI16ArrayAttr", "int16_t", "i16">;
def DiveOp : Op<Pond, "dive"> {
  let arguments = (ins Axes:$axes);
  let regions = (region AnyRegion);
}
def SinkOp : Op<Pond, "sink"> {
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b);
  let assemblyFormat = "$a $b attr-dict";
}
"""
CATCH = """func.func @f(%n: tensor<2x2xf32>, %l: i8) {
  %0 = pond.catch %n, %l with worm {tries = 2} : (tensor<2x2xf32>, i8) -> !pond.fish<3, f16>
  return
}"""


def test_what_is_not_carried_over_is_listed_and_the_rest_works(command, process, tmp_path):
    Path("my pond.td").write_text(OWN)
    status, report, _ = command("import", "my pond.td", "-o", "opdefs/pond")
    assert status == 0 and command("build")[0] == 0
    for part in ("`isOdd($_self)` of Odd (catch)", "(it is daylight) (catch)", "its format, since"):
        assert part in report
    assert "Not carried over: the condition `isOdd" in Path("opdefs/pond/ops.yaml").read_text()
    assert "axes: 'Dense[i16]'" in Path("opdefs/pond/ops.yaml").read_text()
    assert "| `region` | region |" in Path("generated/docs/pond.md").read_text()
    assert 'It\'s "on": {no}' in Path("generated/docs/pond.md").read_text().replace("\\", "")
    cases = [CATCH, CATCH.replace("= 2", "= 0"), CATCH.replace("2x2x", "4x")]
    done = process("-m", "opgen", "opt", "--project", tmp_path, "--split-input-file", text=SPLIT.join(cases))
    assert "with worm {tries = 2 : i64}" in done.stdout
    assert re.findall(r"\[(\w+)\]$", done.stderr, re.M) == ["tries_confined", "net_type"]
    assert "is not empty" in command("import", "my pond.td", "-o", ".")[2]


@pytest.mark.parametrize(("text", "message"), [("def X : Missing;", "in.mlir:1:9: error"), ("", "defines no op")])
def test_a_file_that_holds_no_dialect_is_an_error(command, text, message):
    status, _, errors = command("import", "-o", "out", text=text)
    assert status == 1 and message in errors and not Path("out").exists()


def test_mlir_opt_loads_our_irdl_and_checks_programs_by_it(command):
    status, _, left = command("export", "--irdl", "migraphx", "-o", "migraphx.mlir")
    assert status == 0 and "migraphx.gather: the rules axis_in_range" in left
    assert "migraphx.mlir.as.logical.shape: the whole of it" in left
    texts = [programs().function(seed, 3) for seed in range(40)]
    texts = [text for text in texts if "mlir.as." not in text and "attention" not in text]
    status, printed, _ = command("opt", "--split-input-file", "--print-irdl-form", text=SPLIT.join(texts))
    assert status == 0 and len(texts) > 20 and mlir_opt(printed, "--irdl-file=migraphx.mlir").stderr == ""
    gather = command("opt", ROOT / "examples/embedding.mlir", "--print-irdl-form")[1]
    assert "error" in mlir_opt(gather.replace("si64", "f32"), "--irdl-file=migraphx.mlir").stderr
    for project, name in ((ROOT, "rock"), (ROOT / "tests/projects/ods", "ods")):
        [dialect] = (each for each in read_project(project) if each.name == name)
        Path("other.mlir").write_text(irdl(dialect))
        assert mlir_opt("", "--irdl-file=other.mlir").stderr == ""
