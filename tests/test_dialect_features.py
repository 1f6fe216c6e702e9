"""The features that opgen shares with ODS, on the dialect in projects/ods."""

import importlib
import re
import shutil
from pathlib import Path

import pytest

import opgen
from opgen.emit.project import build
from opgen.runtime.mlir import ir
from opgen.runtime.symbols import lookup
from opgen.testing import suite_cases


@pytest.fixture(scope="module", autouse=True)
def root(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parent / "projects/ods", tmp_path_factory.mktemp("project") / "ods")
    build(folder)
    opgen.load_project(folder)
    return folder


def test_its_generated_tests_pass(root):
    cases = suite_cases(root / "generated/tests")
    assert {str(case): faults for case in cases if (faults := case.faults())} == {}
    wanted = {
        "ods.absf-example_0",
        "ods.cond_br-trueDest_arguments",
        "ods.call-undefined_symbol",
        "ods.switch-cases_arguments",
    }
    assert wanted <= set(map(str, cases))


def test_its_generated_code_passes_ruff(root, process):
    done = process("-m", "ruff", "check", "--isolated", "--select=E,F,B,UP", "--ignore=E501", root / "generated")
    assert done.returncode == 0, done.stdout


def outcome(text, generic=False):
    try:
        return opgen.parse(text).text(generic)
    except opgen.Error:
        return None


@pytest.mark.parametrize(
    ("types", "line", "is_valid"),
    [
        ("f32", "%0 = math.absf %a : f32", True),
        ("vector<[4]xf16>", "%0 = math.absf %a fastmath<ninf, nnan> {note} : vector<[4]xf16>", True),
        ("tensor<*xf80>", "%0 = math.absf %a fastmath<reassoc,nnan,ninf,nsz,arcp,contract,afn> : tensor<*xf80>", True),
        ("f32", "%0 = math.absf %a fastmath<none> : f32", True),
        ("memref<2xf32>", "%0 = math.absf %a : memref<2xf32>", False),
        ("i32", "%0 = math.absf %a : i32", False),
        ("f32", "%0 = math.absf %a fastmath<quick> : f32", False),
        ("f32", '%0 = "math.absf"(%a) : (f32) -> f16', False),
        ('tensor<2 x f32, "x">', '%0 = math.isnan %a : tensor<2 x f32, "x">', True),
        ("f32", "%0 = math.isnan %a {fastmath = #arith.fastmath<fast>} : f32", True),
        ("f32", "%0 = math.isnan %a {fastmath = #arith.fastmath<none>} : f32", True),
        ("f64", "%0 = complex.create %a, %a : complex<f64>", True),
        ("f64", "%0 = complex.create %a, %a : f64", False),
        ("f64", "%0 = complex.create %a, %a : complex<f32>", False),
        ("index", "%0 = index.cmp slt(%a, %a)", True),
        ("index", '%0 = "index.cmp"(%a, %a) {pred = #index<cmp_predicate ne>} : (index, index) -> i1', True),
        ("i32", "%0 = index.cmp eq(%a, %a)", False),
        ("i1", "cf.cond_br %a weights([1, 2]), ^x(%a : i1), ^y\n^x(%b: i1):\nreturn\n^y:", True),
        ("i1", "cf.cond_br %a, ^x(%a : i1), ^x\n^x(%b: i1):", False),
        ("i1", '"cf.cond_br"(%a)[^x] {operandSegmentSizes = array<i32: 1, 0, 0>} : (i1) -> ()\n^x:', False),
    ],
)
def test_ops_behave_as_those_of_mlir_that_they_copy(types, line, is_valid):
    def renamed(text):
        return text and re.sub(r"\b(math|complex|index|cf)(\.|<(?=cmp))", r"ods\2", text)

    text = f"func.func @f(%a: {types}) {{\n{line}\nreturn\n}}"
    for generic in (False, True):
        assert outcome(renamed(text), generic) == renamed(outcome(text, generic))
    assert bool(outcome(text)) == is_valid


PROGRAM = """!lane = !ods<lane of 4>
module {
  ods.library @outer {
    ods.func @f : (i32) -> () {
    ^bb0(%arg0: i32):
      ods.switch %arg0, %arg0[^bb1, ^bb2, ^bb1] {counts = array<i32: 1, 0>} : i32, i32
    ^bb1:  // 2 preds: ^bb0, ^bb0
      ods.yield
    ^bb2(%0: i32):  // pred: ^bb0
      ods.call @f(%0) : (i32)
      ods.yield
    }
  }
  func.func @main(%arg0: index, %arg1: !ods.queue<f32, depth = 2, level = high>, %arg2: tensor<2x!ods.queue<i8>>) {
    %0 = ods.constant 7 : i32
    ods.call @outer::@f(%0) : (i32)
    %1 = ods.choose %arg0(%0 : i32) cases {
      ods.yield %0 : i32
    }, {
      ods.yield %0 : i32
    }
    ods.choose %arg0( :) default {
      ods.yield
    } cases {
    }
    %2 = ods.launch high %arg1 : <f32, depth = 2, level = high>
    %3 = ods.launch low "x" %arg1 : <f32, depth = 2, level = high> after %2 nowait data(%arg2 : tensor<2x!ods.queue<i8>>) access<read|write> over <1, 2> <{scale = 5.000000e-01 : f32}> {note}
    %4 = ods.loop i32 2 to %0 by 3 -> !lane
    %5 = ods.loop i32 %0 forever -> !lane
    %6 = "ods.loop"(%0) : (i32) -> !lane
    return
  }
}
"""


def test_a_program_of_every_feature_reads_back():
    module = opgen.parse(PROGRAM)
    assert str(module) == str(opgen.parse(module.text(generic=True))) == PROGRAM
    reordered = PROGRAM.replace("after %2 nowait", "nowait after %2").replace(
        "depth = 2, level = high", "level = high, depth = 2"
    )
    assert str(opgen.parse(reordered)) == PROGRAM


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("@outer::@f", "@f", ":16:5: error: 'ods.call' op 'callee' names @f, which is not defined"),
        ("@outer::@f", "@main", "'callee' must name a ods.func, but @main is a func.func"),
        ("array<i32: 1, 0>", "array<i32: 0, 1>", ":6:7: error: 'ods.switch' op passes 'cases' the types [[], [i32]]"),
        ("@outer {", "@outer {\nods.library @f {\n}", "'ods.library' op defines @f twice"),
        ("after %2", "nowait after %2", "'nowait' is given twice"),
        ("depth = 2,", "depth = 2, depth = 2,", "'depth' is given twice"),
        ("ods.yield %0 : i32\n    }\n", "}\n", "each case must yield [i32]"),
        ("ods.yield %0 : i32\n    }, {", "ods.yield %0 : i32\n}, {" * 64, "takes at most 64 regions"),
    ],
)
def test_faults_in_it_are_located(old, new, expected):
    with pytest.raises(opgen.Error, match=re.escape(expected)):
        opgen.parse(PROGRAM.replace(old, new, 1))


def test_builders_take_successors_regions_enums_and_symbols():
    ods = importlib.import_module("opgen_dialects.ods")
    module = opgen.parse(PROGRAM)
    region = module.ir.body.operations[1].regions[0]
    entry = region.blocks[0]
    with module.reporting():
        with ir.InsertionPoint.at_block_begin(entry):
            flag = ods.CmpOp.build(entry.arguments[0], entry.arguments[0], pred="ne")
            number = ods.ConstantOp.build(value="1.0 : f16").result
            assert ods.AbsfOp.build(number, fastmath=["ninf", "nnan"]).fastmath == ("nnan", "ninf")
            choice = ods.ChooseOp.build(entry.arguments[0], [number], cases=2)
            call = ods.CallOp.build([ods.ConstantOp.build(value="1 : i32").result], callee="@outer::@f")
        for case in choice.cases:
            ods.YieldOp.build([number], ip=ir.InsertionPoint(case.blocks[0]))
        block = region.blocks.append(number.type)
        branch = ods.CondBrOp.build(
            flag.result, [number], [number], trueDest=block, falseDest=block, ip=ir.InsertionPoint(block)
        )
    module.verify()
    assert (flag.pred, branch.falseDest, len(choice.cases), str(choice.outs[0].type)) == ("ne", block, 2, "f16")
    assert lookup(call, call.callee).sym_name == "f"


def test_symbol_dce_deletes_private_symbols_that_nothing_leads_to():
    def function(name, callee=None):
        call = f"ods.call @{callee}() : ()\n" * bool(callee)
        return f'ods.func @{name} : () -> () attributes {{sym_visibility = "private"}} {{\n{call}ods.yield\n}}\n'

    main = 'func.func @main() attributes {note = "@d"} {\nods.call @a() : ()\nreturn\n}'
    module = opgen.parse(function("b") + function("a", "b") + function("c", "d") + function("d", "c") + main)
    opgen.run_passes(module, "symbol-dce")
    assert re.findall(r"func @(\w+)", str(module)) == ["b", "a", "main"]
