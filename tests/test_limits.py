"""Input past each stated limit is refused with its cause, and what the fuzzers found stays mended."""

import pytest

import opgen
from opgen.runtime.context import load_dialect
from opgen.runtime.diagnostics import Error, Source
from opgen.runtime.functions import span
from opgen.runtime.lowering import executed
from opgen.runtime.module import Refusal, public
from opgen.runtime.values import collect

N = 20_000


def chain(first, link, count):
    return first + "".join(link.replace("NEW", str(i + 1)).replace("OLD", str(i)) for i in range(count))


def attribute(text):
    return f"module attributes {{a.b = {text}}} {{}}"


IR = {
    "regions": ("module {" * N + "}" * N, "1:1608: error: brackets nest more than 200 deep"),
    "regions with comments": ('module { // "}\n' * N + "}" * N, "201:8: error: brackets nest"),
    "arrays": (attribute("[" * N + "]" * N), "brackets nest"),
    "function types": (attribute("() -> (" * N + ")" * N), "brackets nest"),
    "tuples": (attribute("tuple<" * N + ">" * N), "brackets nest"),
    "signs": (attribute(f"affine_map<(d) -> ({'- ' * N}d)>"), "at most 10000 characters"),
    "alias chain": (chain("#a0 = 1\n", "#aNEW = [#aOLD]\n", 1001), "1002:10: error: '#a1001' ends a chain"),
    "attribute aliases": (chain("#a0 = 1\n", "#aNEW = [#aOLD,\n#aOLD]\n", 40), "'#a16' expands to more than"),
    "type aliases": (chain("!a0 = i1\n", f"!aNEW = () -> ({'!aOLD, ' * 400}i1)\n", 9), "'!a2' expands to more than"),
    "declared rank": (f"!a = !migraphx.shaped<{'1x' * 257}f32, 1>", "a rank of at most 256"),
    "builtin rank": (f"!a = tensor<{'1x' * 257}f32>", "a rank of at most 256"),
    "digits": (f"!a = tensor<{'9' * 5000}xf32>", "invalid dimension"),
    "dense array": ("%0 = migraphx.squeeze %a {axes = array<i56>} : <f32> -> <f32>", "1:34: error: a dense array may"),
    "open string": ('"' + '\\"' * N, "in string literal"),
    "NUL": ("\n%0 = migraphx.relu %a : i\0", "2:26: error: text cannot hold a NUL"),
}


@pytest.mark.parametrize("name", IR)
def test_ir_past_a_limit(name):
    text, expected = IR[name]
    with pytest.raises(Error, match=expected):
        opgen.parse(text)


def test_ir_at_the_limits_is_read():
    assert str(opgen.parse("module {" * 200 + "}" * 200)).count("module") == 200
    assert "(d0) -> (d0)" in str(opgen.parse(attribute(f"affine_map<(d) -> ({'-' * 9900}d)>")))
    assert "[" * 1000 in str(opgen.parse(chain("#a0 = 1\n", "#aNEW = [#aOLD]\n", 1000) + attribute("#a1000")))


def test_brackets_in_strings_comments_and_sets_do_not_nest():
    sets = chain("", "#sNEW = affine_set<(d) : (d <= NEW, d >= 0)> // ((\n", 300)
    assert "(" * 300 in str(opgen.parse(sets + attribute(f'"{"(" * 300}"')))


def test_only_a_dense_array_is_held_to_the_usual_types():
    text = attribute('["array<f16>", array<i1: true>, !llvm.struct<(array<2 x f16>)>]') + "// array<ui8>"
    assert "array<2 x f16>" in str(opgen.parse(text))


def test_a_file_that_is_too_large_or_endless(tmp_path, command):
    with (tmp_path / "large.mlir").open("wb") as file:
        file.truncate(3 << 30)
    assert command("opt", "large.mlir")[2] == "error: large.mlir is larger than 2048 MiB\n"
    with open("/dev/zero", "rb") as endless, pytest.raises(Error, match="larger than 1 MiB"):
        Source.receive(endless, "zeros", 1)


def test_a_message_that_shows_an_op_without_its_attributes_is_left_as_it_is():
    load_dialect("migraphx")
    message = 'block with no terminator, has %0 = "migraphx.literal"() : () -> tensor<f32>'
    assert public(message) == message


def last_body(count, calls):
    link = f"func.func @fNEW() {{ {'func.call @fOLD() : () -> () ' * calls} return }}\n"
    module = opgen.parse(chain("func.func @f0() { return }\n", link, count))
    function = module.ir.body.operations[count]
    return len(executed(function.regions[0].blocks[0], (function,)))


def test_calls_that_fan_out_or_go_deep():
    assert (last_body(10, 2), last_body(100, 1)) == (2046, 100)
    with pytest.raises(Refusal, match="more than 1000000 ops"):
        last_body(40, 2)
    with pytest.raises(Refusal, match="more than 100 calls"):
        last_body(101, 1)


def op(check, lets=""):
    rule = f"  rules:\n    r:\n      message: m\n      check: {check}\n"
    return f"o:\n  operands: {{a: Tensor}}\n  examples: [{{a: tensor<4xf32>}}]\n{rule}{'  let:' * bool(lets)}\n{lets}"


COSTLY = "5:5: error: 'r' costs too much"
SPECS = {
    "ranges": (op("sum(len(range(65536)) for i in range(65536)) > 0"), COSTLY),
    "loops": (op("any(any(j > 0 for j in r) and i < 0 for i in r)", "    r: range(9999)"), COSTLY),
    "product": (op("prod(range(1, 65536)) > 0"), COSTLY),
    "strides": (op("row_major(range(1, 65536))[0] > 0"), COSTLY),
    "squares": (op("x40 > 0", chain("    x0: 99\n", "    xNEW: xOLD * xOLD\n", 40)), "with its lets written out"),
    "lets": (op("x0 > 0", chain("    x0: 99\n", "    xNEW: xOLD\n", 999)), "1008:5: error: o may declare at most 1000"),
    "operands": (chain("o:\n  operands:\n", "    aNEW: Any\n", 1001), "1003:5: error: o may declare at most 1000"),
    "lists": (op("len(x50) > 0", chain("    x0: 99\n", "    xNEW: '[xOLD]'\n", 50)), "lists may nest at most 40"),
    "unrolled": (op("len(" + "[[x, x, x, x] for x in " * 10 + "[1]" + "]" * 10 + ") > 0"), "written out, this is"),
    "deep aliases": (chain("a0: &a0 x\n", "aNEW: &aNEW [*aOLD]\n", 60), "51:12: error: YAML nests more than 50"),
    "long aliases": (f"a: [&a {'x' * N}{', *a' * 600}]", "aliases expand this file"),
    "bases": (chain("o0: {}\n", "oNEW: {extends: oOLD, abstract: true}\n", 200) + "p: {extends: o200}", "at most 100"),
}


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_past_a_limit(project, command, name):
    text, expected = SPECS[name]
    project(ops=text)
    assert expected in command("build")[2]


def test_constraints_that_fan_out_are_read_once(project, command):
    names = chain("version: 1\nconstraints:\n  C0: f32\n", "  CNEW: COLD | COLD\n", 35)
    project(dialect=names, ops="o: {operands: {a: C35}}")
    assert command("build")[0] == 0


def test_includes_that_fan_out(project, command):
    (folder := project(dialect="version: 1\ninclude: [../_more/0.yaml]\n") / "opdefs/_more").mkdir()
    for i in range(41):
        (folder / f"{i}.yaml").write_text("version: 1\n" + f"include: [{i + 1}.yaml, {i + 1}.yaml]" * (i < 40))
    assert "may include at most 200 others" in command("build")[2]


def test_a_verifier_has_a_budget_of_its_own_for_each_op():
    def rules(count):
        yield from (None for _ in range(count) if not span(50_000))

    assert collect(rules(15)) == collect(rules(15)) == ()
    assert "more than 1000000 steps" in collect(rules(21))[0].message
