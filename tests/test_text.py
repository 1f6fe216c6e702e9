"""`opgen opt`: reading, verifying and printing."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opgen
from checking import ROOT, programs
from opgen.runtime.definition import OPS
from opgen.runtime.text.inbound import Inbound

T = "!migraphx.shaped<2x3xf32, 3x1>"
CLEAN = f"""func.func @f(%x: {T}) -> {T} {{
  %0 = migraphx.add %x, %x : <2x3xf32, 3x1>, <2x3xf32, 3x1> -> <2x3xf32, 3x1>
  return %0 : {T}
}}
"""
BAD_AXIS = f"%b = migraphx.softmax %x {{axis = 4}} : {T} -> {T}"


def body(*lines):
    return "\n".join([f"func.func @f(%x: {T}) {{", *lines, "return }"])


def errors(text):
    with pytest.raises(opgen.Error) as caught:
        opgen.parse(text)
    return [f"{d.place.line}:{d.place.column} {d.message}" for d in caught.value.diagnostics]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "// a comment\r" + CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("%x, %x :", "%x, // é migraphx.add %y\n %x\n{}\n:"),
        CLEAN.replace(", <", f", {T[:16]}<").replace("x3x", " x 3 x "),
        f"!e = f32\n!t = {T.replace('f32', '!e')}\n" + CLEAN.replace(T, "!t").replace("-> <2x3xf32, 3x1>", "-> !t"),
        "!my-e\n = f32\n!_0 = !my-e\n" + CLEAN.replace("xf32", "x!_0"),
        CLEAN.replace("3x1>\n  return", '3x1> loc("model.py":3:4)\n  return'),
        CLEAN.replace("\n", " "),
        re.sub("migraphx.add.*", f'"migraphx.add"(%x, %x) <{{}}> : ({T}, {T}) -> {T}', CLEAN),
    ],
    ids=[
        "crlf",
        "cr",
        "bom",
        "tabs",
        "comment",
        "spacing",
        "aliases",
        "alias names",
        "location",
        "one line",
        "generic",
    ],
)
def test_an_untidy_file_reads_as_a_clean_one(command, text):
    assert command("opt", text=text) == (0, str(opgen.parse(CLEAN)), "")


def test_an_alias_before_an_equals_sign_is_not_defined_again():
    text = "!m = memref<f32>\nmemref.global @g : !m = dense<0.0>\n!t = tuple<!m>\nfunc.func private @f(!t)\n"
    inbound = Inbound(text, frozenset(), keep_locations=False)
    inbound.translate()
    assert inbound.aliases["!t"] == "tuple<memref<f32>>"


def test_a_no_break_space_is_named():
    assert "found '\\xa0'" in errors(CLEAN.replace("%x, %x", "%x,\xa0%x"))[0]


def test_text_that_looks_like_an_op_stays_text():
    attributes = f'{{migraphx.add = "migraphx.add %x : {T}", migraphx.mul, t = [{T}]}}'
    assert attributes in str(opgen.parse(CLEAN.replace("%x, %x", f"%x, %x {attributes}")))
    assert attributes in str(opgen.parse(CLEAN.replace(" {\n", f" attributes {attributes} {{\n")))


def test_printing_loses_nothing(command):
    literal = (
        "migraphx.literal(dense<[0xFF800000, 0x7FC00001, -0.000000e+00]> : tensor<3xf32>) {note = 1 : i8} : <3xf32, 1>"
    )
    text = body(f'%0 = {literal} loc("model.py":3:4)', f"%1 = migraphx.neg %x : {T} -> {T}")
    _, out, _ = command("opt", "--mlir-print-debuginfo", "--mlir-print-local-scope", text=text)
    assert f'{literal} loc("model.py":3:4)' in out
    assert 'loc("in.mlir":3:6)' in out


def test_dynamic_lengths_parse_verify_and_print():
    assert "<?x3xf32, ?x1>" in str(opgen.parse(CLEAN.replace("2x3xf32, 3x1", "?x3xf32, ?x1")))


def test_an_error_shows_its_line(command):
    status, out, err = command("opt", "-o", "out.mlir", text=body(f"  {BAD_AXIS}"))
    assert (status, out) == (1, "")
    assert (
        err
        == f"in.mlir:2:8: error: 'migraphx.softmax' op axis 4 is out of range for rank 2 [axis_in_range]\n  {BAD_AXIS}\n       ^\n"
    )


def test_all_violations_are_reported():
    gather = f"%c = migraphx.gather %x, %x {{axis = 9}} : {T}, {T} -> {T}"
    found = errors(body(BAD_AXIS, gather) + "\nfunc.func private @g(!migraphx.shaped<2xf32>)")
    rules = [re.sub(r" .*\[", " [", line) for line in found]
    assert rules == ["2:6 [axis_in_range]", "3:6 [indices_type]", "3:6 [axis_in_range]", "5:22 [one_stride_per_length]"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"%0 = migraphx.add %x %x : {T}", "2:22 expected ',', found '%x'"),
        (f"%0 = migraphx.neg , : {T}", "2:19 expected an operand"),
        (f"%0 = migraphx.addd %x, %x : {T}", "2:6 unknown op 'migraphx.addd'"),
        (f"%0 = migraphx.add %x, %y : {T}, {T} -> {T}", "2:23 use of undeclared SSA value name"),
        (
            f"%0 = migraphx.neg %x : <2xf32, 1> -> {T}",
            f"2:19 use of value '%x' expects different type than prior uses: '!migraphx.shaped<2xf32, 1>' vs '{T}'",
        ),
        (f"%0 = migraphx.neg %x : {T} -> <2xfloat, 1>", "2:58 '!migraphx.shaped' holds integers or floats, not float"),
        (f"%0 = migraphx.neg %x : <2x3xf32,3x1> -> <2x3xf32,3x1> {BAD_AXIS}", "2:60 'migraphx.softmax' op axis 4"),
        (f'"migraphx.neg"(%x, %x) : ({T}, {T}) -> {T}', "2:1 'migraphx.neg' op takes the operands (inA), but has 2"),
        (
            f"%0 = migraphx.softmax %x {{axis = [1]}} : {T} -> {T}",
            "2:6 'migraphx.softmax' op attribute 'axis' must be an integer",
        ),
    ],
)
def test_errors_are_at_the_users_line_and_column(line, expected):
    assert [found for found in errors(body(line)) if found.startswith(expected)], errors(body(line))


def test_split_files_count_lines_from_the_top_and_go_on_after_an_error(command):
    status, out, err = command(
        "opt", "-split-input-file", text="// -----\n".join([body(BAD_AXIS) + "\n"] * 2 + [CLEAN])
    )
    assert (status, re.findall(r":(\d+):\d+: error", err), "migraphx.add" in out) == (1, ["2", "6"], True)


WARNS = "%w = migraphx.multibroadcast %x {out_lens = [9]} : <2x3xf32, 3x1> -> <2x3xf32, 3x1>"


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([f"{BAD_AXIS} // expected-error {{{{axis 4}}}}"], 0),
        (["// expected-error@+1 {{axis 4}}", BAD_AXIS, WARNS, "// expected-warning @above {{out_lens}}"], 0),
        (["// expected-error-re @below {{axis {{[0-9]+}} is}}", "// expected-error @below {{rank 2}}", BAD_AXIS], 0),
        (["// expected-note @+1 {{previously defined}}", WARNS, WARNS, "// expected-error @-1 {{redefinition}}"], 0),
        (["// expected-error @+1 {{axis 5}}", BAD_AXIS], 1),
        (["// expected-warning @+1 {{axis 4}}", BAD_AXIS], 1),
        (["// expected-error @unknown {{axis 4}}"], 1),
        ([WARNS], 1),
    ],
)
def test_verify_diagnostics(command, lines, status):
    assert command("opt", "--verify-diagnostics", text=body(*lines))[0] == status


def test_native_passes_and_ours_run_in_the_order_given(command):
    twice = CLEAN.replace("  return", f"  %1 = migraphx.neg %x : {T} -> {T}\n  return")
    assert "migraphx.neg" not in command("opt", "-cse", text=twice)[1]
    _, out, err = command(
        "opt",
        "--migraphx-to-linalg",
        "--strip-debuginfo",
        "--mlir-print-ir-after-all",
        "--mlir-timing",
        text=twice,
    )
    assert re.findall(r"Dump After (\S+)", err) == ["migraphx-to-linalg", "strip-debuginfo"]
    assert ("linalg.negf" in out, "s  total" in err) == (True, True)
    pipeline = "builtin.module(migraphx-to-linalg, func.func(canonicalize{max-iterations=3}))"
    out = command("opt", f"--pass-pipeline={pipeline}", text=twice)[1]
    assert ("linalg.add" in out, "negf" in out) == (True, False)


@pytest.mark.parametrize(
    "option", ["--no-such-pass", "--cse=bogus=1", "--pass-pipeline=builtin.module(cse", "--migraphx-to-linalg=x"]
)
def test_bad_usage(command, option):
    assert command("opt", option, text=CLEAN)[0] == 2


def test_a_pass_runs_once_and_on_each_function_if_it_is_for_functions(command):
    text = "func.func @f(%x: tensor<2xf32>) { %0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32> return }"
    _, out, err = command("opt", "--tosa-to-linalg", "--print-op-stats", text=text)
    assert ("linalg.generic" in out, err.count("Operations encountered")) == (True, 1)


def test_dumps_around_chosen_passes(command):
    options = "--cse", "--sccp", "--mlir-print-ir-before-all", "--mlir-print-ir-after=cse,inline"
    err = command("opt", *options, "--mlir-disable-threading", text=CLEAN)[2]
    assert re.findall(r"Dump (\w+ \w+)", err) == ["Before cse", "After cse", "Before sccp"]


def test_large_constants_can_be_left_out(command):
    text = "%0 = migraphx.literal(dense<[1, 2, 3]> : tensor<3xi32>) : <3xi32, 1>"
    shown = [command("opt", "--mlir-elide-elementsattrs-if-larger", most, text=text)[1] for most in (2, 3)]
    assert ("__elided__" in shown[0], "[1, 2, 3]" in shown[0], "[1, 2, 3]" in shown[1]) == (True, False, True)


def test_a_switch_is_true_or_false(command):
    assert "is true or false, not 'no'" in command("opt", "--verify-each=no", text=CLEAN)[2]


@pytest.mark.parametrize(
    ("source", "fault", "message"),
    [
        ("models/my model.mlir", opgen.Error, "pass a pathlib.Path"),
        ("// \udc80", opgen.Error, "not UTF-8"),
        (b"module {}", TypeError, "not bytes"),
    ],
)
def test_a_source_of_the_wrong_kind_is_named(source, fault, message):
    with pytest.raises(fault, match=message):
        opgen.parse(source)


def test_bytecode_is_named(command):
    assert "is MLIR bytecode" in command("opt", text=b"ML\xefR\x0d")[2]


def test_files_that_are_not_text_or_not_there(command):
    assert "in.mlir:1:1: error: the file is not UTF-8" in command("opt", text=CLEAN.encode("utf-16"))[2]
    assert command("opt", "absent.mlir") == (1, "", "error: absent.mlir: No such file or directory\n")


THREADS = """
import faulthandler, pathlib, sys, opgen
from concurrent.futures import ThreadPoolExecutor

faulthandler.dump_traceback_later(120, exit=True)
sys.setswitchinterval(1e-5)

def job(i):
    if i % 3 == 0:
        try:
            opgen.parse(f"%0 = arith.negf %x{i} : f32\\n%x{i} = arith.constant 1 : i{i + 1}")
        except opgen.Error as fault:
            return [f"%x{i}" in report.message for report in fault.diagnostics] == [True]
    module = opgen.parse(pathlib.Path(sys.argv[1]))
    if i % 3 == 1:
        return opgen.compile(module).signature.name == "embedding"
    opgen.run_passes(module, "migraphx-to-linalg, cse")
    return "!migraphx" not in str(module)

with ThreadPoolExecutor(6) as pool:
    print(set(pool.map(job, range(18))))
"""


def test_threads_may_parse_lower_and_compile_at_once(process):
    done = process("-c", THREADS, ROOT / "examples/embedding.mlir")
    assert done.stdout == "{True}\n", done.stderr


def test_using_a_dialect_imports_no_heavy_library(process):
    code = "import sys, opgen, pathlib; opgen.compile(pathlib.Path(sys.argv[1])); print({'pydantic', 'jinja2', 'torch'} & set(sys.modules))"
    assert process("-c", code, ROOT / "examples/embedding.mlir").stdout == "set()\n"


def outcome(text):
    """Anything but a module that reads back, or a located error, fails the test."""
    try:
        printed = str(opgen.parse(text))
    except opgen.Error as fault:
        assert all(report.place for report in fault.diagnostics)
        assert "[undefined]" not in str(fault)
    else:
        assert str(opgen.parse(printed)) == printed


TYPES = [
    T,
    "!migraphx.shaped<f32>",
    "!migraphx.shaped<?x0xsi32, 0x?>",
    "!migraphx.shaped<1x2x2xi8, 4x2x1>",
    "tensor<2xf32>",
    "i1",
]
VALUES = [
    "0",
    "-1",
    "9999999999",
    "[]",
    "[0]",
    "[1, 0]",
    "[0, 0, 0, 0]",
    '"s"',
    "f32",
    "dense<1> : tensor<2xi8>",
    "unit",
]


@given(st.data())
def test_verifying_any_generic_op_never_crashes(data):
    opgen.load_dialect("migraphx")
    op = OPS[data.draw(st.sampled_from(sorted(name for name in OPS if name.startswith("migraphx."))))]
    types = st.sampled_from(TYPES[:4] * 3 + TYPES)
    inputs, outputs = ([data.draw(types) for _ in ports.ports] for ports in (op.operands, op.results))
    attributes = [f"{a.name} = {data.draw(st.sampled_from(VALUES))}" for a in op.attributes]
    attributes += [f"operandSegmentSizes = array<i32: {', '.join('1' * len(inputs))}>"] * (op.operands.flexible > 1)
    region = data.draw(st.sampled_from([" ({})", ' ({ "migraphx.yield"() : () -> () })', " ({ ^bb0: })"])) * len(
        op.regions
    )
    arguments = [f"%a{i}" for i in range(len(inputs))]
    outcome(
        f"func.func @f({', '.join(map('{}: {}'.format, arguments, inputs))}) {{\n"
        f'"{op.name}"({", ".join(arguments)}){region} {{{", ".join(attributes)}}} : ({", ".join(inputs)}) -> ({", ".join(outputs)})\n'
        "return }"
    )


@given(st.integers(0, 30), st.data())
def test_damaged_text_never_crashes(seed, data):
    text = programs().function(seed, 2)
    start = data.draw(st.integers(0, len(text)))
    outcome(
        text[:start]
        + data.draw(st.text('<>{}()[]%!#",:=x?0-/ \n', max_size=2))
        + text[start + data.draw(st.integers(0, 3)) :]
    )


def test_one_wrong_op_among_many_that_are_written_alike_is_found():
    good, bad = (f"migraphx.exp %x : {T} -> {result}" for result in (T, "<7xf32, 1>"))
    generic = f'"migraphx.exp"(%x) : ({T}) -> !migraphx.shaped<7xf32, 1>'
    for wrong in (bad, generic, generic.replace("exp", "\\65xp"), bad.replace(" -> ", "\n->")):
        for at in range(3):
            lines = [f"%{i} = {wrong if i == at else good}" for i in range(3)]
            with pytest.raises(opgen.Error, match=rf":{at + 2}:6: error: 'migraphx.exp' op failed to verify"):
                opgen.parse("\n".join([f"func.func @f(%x: {T}) {{", *lines, "return\n}"]))
