"""Rewrites, folds, interfaces and conversions: on migraphx, on examples/tally, and on specs that are wrong."""

import importlib
import re
import shutil

import pytest

import opgen
from checking import ROOT, programs
from opgen.emit.project import build
from opgen.equivalence import differences
from opgen.testing import suite_cases

T = "<2x3xf32, 3x1>"


def ops_after(body, pipeline="canonicalize", result=T):
    module = opgen.parse(
        f"func.func @f(%x: !migraphx.shaped{T}) -> !migraphx.shaped{result} {{\n{body}\n"
        f"return %y : !migraphx.shaped{result}\n}}"
    )
    opgen.run_passes(module, pipeline)
    return re.findall(r"= migraphx\.(\w+)", str(module))


def test_rewrites_open_the_way_for_each_other():
    body = f"""%one = migraphx.literal(dense<1.0> : tensor<1xf32>) : <2x3xf32, 0x0>
    %0 = migraphx.neg %x : {T} -> {T}
    %1 = migraphx.transpose %0 {{permutation = [1, 0]}} : {T} -> <3x2xf32, 1x3>
    %2 = migraphx.transpose %1 {{permutation = [1, 0]}} : <3x2xf32, 1x3> -> {T}
    %3 = migraphx.mul %one, %2 : <2x3xf32, 0x0>, {T} -> {T}
    %y = migraphx.neg %3 : {T} -> {T}"""
    assert ops_after(body) == ops_after(body, "apply-rewrites") == []
    assert ops_after(body.replace("1.0", "2.0")) == ["literal", "neg", "mul", "neg"]


def test_a_value_of_another_type_replaces_nothing():
    body = f"%0 = migraphx.neg %x : {T} -> {T}\n%y = migraphx.neg %0 : {T} -> <2x3xf32, 1x2>"
    assert ops_after(body, result="<2x3xf32, 1x2>") == ["neg", "neg"]


def test_a_group_runs_only_when_asked():
    body = f"%y = migraphx.sqrt %x : {T} -> {T}"
    assert (ops_after(body), ops_after(body, "apply-rewrites{group=decompose}")) == (["sqrt"], ["rsqrt", "recip"])
    with pytest.raises(opgen.Error, match="did you mean 'decompose'"):
        ops_after(body, "apply-rewrites{group=decompos}")


def test_canonicalizing_random_programs_keeps_their_values():
    changed = 0
    for seed in range(12):
        text = programs().function(seed, 5, ["transpose", "reshape"] if seed % 2 else ["neg", "abs", "relu"])
        before, after = opgen.parse(text), opgen.parse(text)
        opgen.run_passes(after, "canonicalize")
        assert differences(before, after, "migraphx") == []
        changed += str(before) != str(after)
    assert changed >= 4


def test_a_change_of_value_is_noticed_on_the_reference():
    text = f"func.func @f(%x: !migraphx.shaped{T}) -> !migraphx.shaped{T} {{\n%y = migraphx.abs %x : {T} -> {T}\nreturn %y : !migraphx.shaped{T}\n}}"
    assert differences(opgen.parse(text), opgen.parse(text.replace("abs", "neg")), "migraphx") != []


MORE = """
wrong:
  extends: binary
  fold: lhs - rhs
  rewrites:
    as_sum: {group: unsound, to: "add(lhs, rhs)"}
    swap: {group: endless, to: "wrong(rhs, lhs)"}
    halve: {group: invalid, match: {rhs: "constant(value=n)"}, to: "divide(lhs, divisor=n)"}
first:
  extends: binary
  fold: more_hooks:first
"""


@pytest.fixture(scope="module")
def tally(tmp_path_factory):
    root = shutil.copytree(
        ROOT / "examples/tally",
        tmp_path_factory.mktemp("project") / "tally",
        ignore=shutil.ignore_patterns("generated"),
    )
    (root / "opdefs/tally/more.yaml").write_text(MORE)
    (root / "lowerings/more_hooks.py").write_text("def first(op, constants):\n    return constants[0] or op.lhs\n")
    build(root)
    opgen.load_project(root)
    return root


def function(body):
    return opgen.parse(f"func.func @f(%x: !tally.num) -> !tally.num {{\n{body}\nreturn %y : !tally.num\n}}")


def test_generated_tests_pass_but_for_the_rewrites_that_are_wrong(tally):
    cases = suite_cases(tally / "generated/tests")
    faults = {str(case): found[0] for case in cases if (found := case.faults())}
    assert faults.keys() == {"tally.wrong-as_sum", "tally.wrong-swap", "tally.wrong-halve"}
    assert "changes the value" in faults["tally.wrong-as_sum"]
    assert "is rewritten again and again" in faults["tally.wrong-swap"]


@pytest.mark.parametrize(
    ("body", "pipeline", "expected"),
    [
        ("%a = tally.constant 9223372036854775807\n%y = tally.add %a, %a", "canonicalize", ["constant -2"]),
        ("%a = tally.constant -7\n%y = tally.divide %a by 2", "canonicalize", ["constant -4"]),
        ("%a = tally.constant 4\n%b = tally.add %a, %x\n%y = tally.sub %b, %a", "canonicalize", []),
        ("%a = tally.constant 4\n%y = tally.first %a, %x", "canonicalize", ["constant 4"]),
        ("%y = tally.first %x, %x", "canonicalize", []),
        ("%a = tally.constant 2\n%y = tally.wrong %x, %a", "apply-rewrites{group=invalid}", ["divide %arg0 by 2"]),
        (
            "%a = tally.constant 0\n%y = tally.wrong %x, %a",
            "apply-rewrites{group=invalid}",
            ["constant 0", "wrong %arg0, %0"],
        ),
    ],
)
def test_folds_and_rewrites(tally, body, pipeline, expected):
    opgen.run_passes(module := function(body), pipeline)
    assert re.findall(r"= tally\.(.*)", str(module)) == expected


def test_a_long_chain_folds_in_one_run(tally):
    steps = "".join(f"%v{i + 1} = tally.add %v{i}, %v0\n" for i in range(500))
    opgen.run_passes(module := function(f"%v0 = tally.constant 2\n{steps}%y = tally.mul %v500, %v0"), "apply-rewrites")
    assert re.findall(r"= tally\.(.*)", str(module)) == ["constant 2004"]


def test_interfaces_by_default_expression_and_hook(tally):
    module = function("""%n = tally.constant 5
    %y = tally.repeat %n times from %x {
    ^bb0(%a: !tally.num):
      %b = tally.divide %a by 3
      %c = tally.add %b, %a
      tally.give %c
    }""")
    constant, loop, _ = module.ir.body.operations[0].regions[0].blocks[0]
    costed = importlib.import_module("opgen_dialects.tally").Costed
    assert (isinstance(constant, costed), isinstance(loop, costed), loop.cycles()) == (False, True, 5 * (20 + 1))
    assert "Costed" in opgen.traits_of(loop)


def test_a_conversion_retypes_other_ops_and_fails_whole(tally):
    text = """func.func private @g(!tally.num) -> !tally.num
    func.func @f(%x: !tally.num) -> !tally.num {
      cf.br ^second
    ^last:
      %y = tally.add %b, %b
      return %y : !tally.num
    ^second:
      %a = func.call @g(%x) : (!tally.num) -> !tally.num
      %b = tally.mul %a, %x
      cf.br ^last
    }"""
    opgen.run_passes(module := opgen.parse(text), "tally-to-scf")
    assert not re.search("tally|cast", str(module)) and "arith.addi %2, %2 : i64" in str(module)
    before = str(module := opgen.parse(text.replace("mul", "first")))
    with pytest.raises(opgen.Error, match=r":9:12: error: 'tally.first' op has no scf lowering"):
        opgen.run_passes(module, "tally-to-scf")
    assert str(module) == before


SPEC = """version: 1
interfaces:
  Sized: {methods: {size: {returns: i64}}}
"""
SHIFT = """shift:
  operands: {x: i32}
  attributes: {by: i64}
  results: {y: i32}
  implements: {Sized: {size: by}}
  rules:
    positive: {check: by > 0, message: m}
  rewrites:
    merge:
      match: {x: "shift(z, by=n)"}
      when: n < 9
      to: shift(z, by=by + n)
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"shift(z', '"shfit(z', "10:19: error: demo has no op 'shfit'"),
        ("by=n)", "bye=n)", "10:28: error: shift has no attribute 'bye'"),
        ("(z, by=n)", "(z, z, by=n)", "shift takes the operands (x)"),
        ("by=n)", "by=z)", "'z' is already the name of something else"),
        ("shift(z, by=by + n)", "shift(z)", "12:11: error: shift needs by=..."),
        ("shift(z, by=by + n)", "shift(n, by=1)", "expected an operand, a matched value, a number or an op"),
        ("by + n", "z", "expected int, but this is Type"),
        ("by + n", "by - n", "in the example of the rewrite 'merge', shift breaks its rule 'positive'"),
        ("n < 9", "n > 9", "`when` does not hold"),
        ("shift(z, by=by + n)", "0", "this needs a constant"),
        ("{size: by}", "{}", "shift lacks the method 'size' of Sized"),
        ("{size: by}", "{size: x}", "expected int, but this is Type"),
        ("{Sized:", "{Sizd:", "there is no interface 'Sizd'"),
    ],
)
def test_a_wrong_rewrite_or_method_is_located(project, command, old, new, expected):
    project(dialect=SPEC, ops=SHIFT.replace(old, new, 1))
    assert expected in (err := command("build")[2]), err
