"""Availability tables: TOSA's against MLIR's own validator, and those of a dialect of one's own."""

from random import Random

import pytest

import opgen
from opgen.emit.project import build
from opgen.runtime.mlir import ir
from opgen_dialects import tosa
from opgen_dialects.tosa.availability import AVAILABILITY

FOREIGN = ["f64", "ui8", "ui16", "i2", "tf32", "f8E4M3FNUZ", "!quant.uniform<i8:f32, 1.0>"]


def functions():
    """One for each of the four ops and each tuple of types that its verifier accepts."""
    count, scales = "tensor<1xi32>", ["tensor<2x5x1xf8E8M0FNU>", "tensor<2x6x1xf8E8M0FNU>"]
    for element in [*AVAILABILITY.spellings, *FOREIGN]:
        data, picked, rows = (f"tensor<2x{n}x32x{element}>" for n in (5, 3, 6))
        for index in ("tensor<2x3xi32>", "tensor<2x3xi64>"):
            for op, inputs, outputs, block in (
                ("gather", [data, index], [picked], 0),
                ("scatter", [data, index, picked], [data], 0),
                ("row_gather", [data, index, count], [rows], 0),
                ("row_gather_block_scaled", [data, index, count], [rows], 1),
                ("row_gather_block_scaled", [data, scales[0], index, count], [rows, scales[1]], 32),
            ):
                names = [f"%x{i}" for i in range(len(inputs))]
                size = f"{{block_size = #tosa.block_size<BLOCK_SIZE_{block}>}}" * bool(block)
                text = (
                    f"({', '.join(f'{name}: {type_}' for name, type_ in zip(names, inputs, strict=True))}) {{\n"
                    f"%0:{len(outputs)} = tosa.{op} {', '.join(names)} {size}"
                    f" : ({', '.join(inputs)}) -> ({', '.join(outputs)})\nreturn\n}}\n"
                )
                try:
                    opgen.parse(f"func.func @f{text}")
                except opgen.Error:
                    continue
                yield text


@pytest.fixture(scope="module")
def every_tuple():
    texts = list(functions())
    assert len(texts) > 250
    return "".join(f"func.func @f{i}{text}" for i, text in enumerate(texts))


def errors(text, pipeline):
    try:
        opgen.run_passes(opgen.parse(text), pipeline)
    except opgen.Error as fault:
        return [(report.place.line, report.message) for report in fault.diagnostics]
    return []


@pytest.mark.parametrize("seed", range(24))
def test_the_verdicts_and_messages_are_those_of_tosa_validate(every_tuple, seed):
    random = Random(seed)
    version = random.choice(["1.0", "1.1.draft", "1.1.draft"])
    profiles = random.sample(AVAILABILITY.profiles, random.choice([1, 1, 2]))
    share = random.random()
    extensions = [
        name
        for name, needs in AVAILABILITY.extensions.items()
        if name == "dynamic"  # or else row_count must be a constant
        or (random.random() < share and needs.since <= version and set(needs.profiles) & set(profiles))
    ]
    attach = (
        f"tosa-attach-target{{specification_version={version} profiles={','.join(profiles)}"
        f" extensions={','.join(extensions)}}}"
    )
    ours = errors(every_tuple, f"{attach},check-availability")
    assert ours == errors(every_tuple, f"{attach},tosa-validate{{strict-op-spec-alignment}}")
    assert 50 < len(ours) < every_tuple.count("func.func")


ROW_GATHER = """func.func @f(%v: tensor<2x5x32xbf16>, %i: tensor<2x3xi64>, %r: tensor<1xi32>) {
  %0 = tosa.row_gather %v, %i, %r : (tensor<2x5x32xbf16>, tensor<2x3xi64>, tensor<1xi32>) -> tensor<2x6x32xbf16>
  return
}"""


@pytest.mark.parametrize(
    "target",
    ['"1.0", level = "8k", profiles = [pro_fp]', '"1.1.draft", level = none, profiles = [pro_int]'],
)
def test_a_bad_target_is_refused_as_tosa_refuses_it(target):
    environment = f"#tosa.target_env<specification_version = {target}, extensions = [int64, bf16]>"
    text = f"module attributes {{tosa.target_env = {environment}}} {{ {ROW_GATHER} }}"
    assert errors(text, "check-availability") == errors(text, "tosa-validate") != []


def test_options_give_the_target():
    assert errors(ROW_GATHER, "check-availability{version=1.1.draft extensions=bf16,int64}") == []
    assert "(got 1.0) and requires all of [bf16, int64]" in errors(ROW_GATHER, "check-availability")[0][1]
    assert "did you mean 'int64'?" in errors(ROW_GATHER, "check-availability{extensions=in64}")[0][1]


def test_print_availability(command):
    assert command("opt", "--print-availability", text=ROW_GATHER)[1].splitlines()[:2] == [
        "tosa.row_gather profiles: [ [pro_int, pro_fp] ]",
        "tosa.row_gather extensions: [ [fp8e4m3, fp8e5m2, bf16, int16, int64, mx_common, mx_fp4e2m1, mx_fp6e2m3,"
        " mx_fp6e3m2, mx_fp8e4m3, mx_fp8e5m2, mx_int8] ]",
    ]


def test_native_ops_have_builders_and_a_deprecated_one_warns():
    module = opgen.parse(ROW_GATHER)
    block = module.ir.body.operations[0].regions[0].blocks[0]
    values, indices, count = block.arguments
    with opgen.context(), ir.Location.unknown(), ir.InsertionPoint.at_block_begin(block):
        assert tosa.GatherOp.build(values, indices).output_type == "tensor<2x3x32xbf16>"
        with pytest.deprecated_call(match="Use `tosa.row_gather`"):
            op = tosa.RowGatherBlockScaledOp.build(
                [values], indices, count, block_size="#tosa.block_size<BLOCK_SIZE_1>", output=["tensor<2x6x32xbf16>"]
            )
    assert op.indices == indices
    module.verify()


DIALECT = """version: 1
availability:
  versions: [v1, v2]
  profiles: [base]
  extensions: {half: {since: v2}}
  sets: {Real: {f32: ~, f16: half}}
"""
SCALE = """scale:
  operands: {x: "Tensor[f32 | f16]"}
  results: {y: {equals: x}}
  examples: [{x: tensor<2xf32>}]
  availability:
    rows:
      - {types: [Real, Real], any_of: [base]}
      - {types: [Real, Real], all_of: [Real]}
"""


def test_any_dialect_may_have_tables(project, process):
    build(root := project(dialect=DIALECT, ops=SCALE))
    assert "| f16, f16 | base | half (since v2) |" in (root / "generated/docs/demo.md").read_text()
    suite = root / "generated/tests/demo/scale/availability.mlir"
    assert suite.read_text().count("expected-error") == suite.read_text().count("_available(") == 2
    done = process("-m", "opgen", "opt", suite, "--project", root, "--check-availability", "--verify-diagnostics")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[base]", "[bass]", "7:40: error: there is no profile, extension or set in this row 'bass'"),
        ("[base]", "[base, half]", "a row names profiles or extensions, not both"),
        ("[Real, Real]", "[i8, i8]", "no example of scale is valid with the types (i8,i8)"),
    ],
)
def test_a_wrong_table_is_located(project, command, old, new, expected):
    project(dialect=DIALECT, ops=SCALE.replace(old, new, 1))
    assert expected in command("build")[2]
