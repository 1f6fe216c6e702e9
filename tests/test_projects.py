"""Projects other than this one. Each runs in a process of its own, since a dialect is loaded only once."""

import shutil

from checking import ROOT
from ir_text import Function
from opgen.emit.project import build

NEW_OPS = """
silu:
  extends: unary_float
  compute: x / (1 + exp(-x))

leaky_relu:
  extends: unary_float
  attributes:
    slope: {type: f64, default: 0.25}
  compute: x if x > 0 else slope * x
"""
RUN = """
import sys, numpy as np, opgen
opgen.load_project(sys.argv[1])
text = sys.stdin.read()
a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in ((5, 7), (7, 3)))
y = (a @ b) / (1 + np.exp(-(a @ b)))
for target in ("reference", "cpu", "gpu"):
    kernel = opgen.compile(text, target)
    np.testing.assert_allclose(kernel(a, b), np.where(y > 0, y, y / 4), rtol=1e-4, atol=1e-6)
print(kernel.source.count("= Launcher("))
"""
S = "!migraphx.shaped<1x4x4xf32, 16x4x1>"
IN_ATTENTION = f"""func.func @f(%x: {S}) -> {S} {{
  %0 = migraphx.attention %x, %x, %x {{
  ^bb0(%s: {S}):
    %t = migraphx.transpose %s {{permutation = [0, 1, 2]}} : {S} -> {S}
    %u = migraphx.silu %t : {S} -> {S}
    migraphx.yield %u : {S}
  }} : {S}, {S}, {S} -> {S}
  return %0 : {S}
}}"""


def test_an_op_with_compute_needs_no_python_and_fuses(tmp_path, process):
    shutil.copytree(ROOT / "opdefs", tmp_path / "opdefs")
    (tmp_path / "opdefs/migraphx/activations.yaml").write_text(NEW_OPS)
    assert process("-m", "opgen", "build", cwd=tmp_path).returncode == 0
    f = Function("f")
    text = f.text(f.op("leaky_relu", f.op("silu", f.dot(f.arg((5, 7), "f32"), f.arg((7, 3), "f32")))))
    done = process("-c", RUN, tmp_path, text=text)
    assert (done.stdout, done.stderr) == ("1\n", "")
    done = process("-m", "opgen", "run", "-", "--verify", "--target", "gpu", "--project", tmp_path, text=IN_ATTENTION)
    assert (done.returncode, done.stderr) == (0, "")
    assert "unknown op 'migraphx.silu'" in process("-m", "opgen", "opt", text=text, cwd=tmp_path).stderr


DIALECT = r"""
version: 1
summary: Quotes " and \ and {braces} and ''' stay text.
targets: [interpreter]
directives: {Span: "demo_hooks:Span"}
enums:
  Colour: {cases: [red, on, no]}
types:
  pair:
    parameters: {count: i64, item: type}
    rules:
      positive: {check: count > 0, message: "cannot hold {count}"}
    examples: ["<2, f32>"]
attributes:
  tag:
    parameters: {label: string, sizes: ints}
    alias: tag
    examples: ['<"a", [1, 2]>']
"""
OPS = r"""
paint:
  summary: 'A "summary" with \ and {braces}'
  operands: {in: Pair, extras: "Variadic[Any]"}
  attributes: {colour: Colour, glossy: unit, tag: "Optional[Tag]"}
  results: {out: {equals: in_}}
  format: $colour (`glossy` $glossy^):(`matt`)? $in `[` $extras `]` attr-dict `:` type($in) `[` type($extras) `]` `->` type($out)
  rules:
    not_no: {check: colour != "no", message: 'a "{colour}" \ {{colour}}'}
    few: {check: len(extras) < 3, message: "has {len(extras)} extras", warning: true}
  examples:
    - {in: "<2, f32>", extras: [i32, f16], colour: on, glossy: unit}
call:
  operands: {arguments: "Variadic[Any]"}
  results: {results: "Variadic[Any]"}
  format: "`(` $arguments `)` attr-dict-with-keyword `:` functional-type(operands, results)"
  examples:
    - {arguments: [i32, f32], results: [i1, i8]}
range:
  attributes: {low: i64, high: i64}
  results: {out: index}
  format: custom<Span>($low, $high) attr-dict `:` type($out)
  rules:
    even:
      hook: demo_hooks:is_even
      message: "{high} is odd"
      counterexample: {high: 3}
  examples:
    - {low: 0, high: 4}
"""
HOOKS = """
def is_even(high, **_):
    return high % 2 == 0

class Span:
    def parse(reader):
        low = reader.integer()
        reader.expect("until")
        return low, reader.integer()

    def print(low, high):
        return f"{low} until {high}"
"""
PRINTED = """#tag = #demo.tag<"a", [1, 2]>
module {
  func.func @f(%arg0: !demo.pair<2, f32>, %arg1: tuple<!demo.pair<1, i8>>) {
    %0 = demo.range 2 until 6 : index
    %1 = demo.paint on matt %arg0[%0, %arg1] {tag = #tag} : <2, f32>[index, tuple<!demo.pair<1, i8>>] -> <2, f32>
    %2:2 = demo.call(%0, %1) attributes {note} : (index, !demo.pair<2, f32>) -> (i1, i8)
    demo.call() : () -> ()
    return
  }
}
"""


def test_a_dialect_of_its_own(project, process):
    root = project(dialect=DIALECT, ops=OPS)
    (root / "lowerings").mkdir()
    (root / "lowerings/demo_hooks.py").write_text(HOOKS)
    build(root)
    done = process("-m", "pytest", "-q", "generated/tests", cwd=root)
    assert done.returncode == 0, done.stdout
    generic = process("-m", "opgen", "opt", "--project", root, "--mlir-print-op-generic", text=PRINTED)
    assert process("-m", "opgen", "opt", "--project", root, text=generic.stdout).stdout == PRINTED, generic.stderr
    done = process("-m", "opgen", "opt", "--project", root, text=PRINTED.replace("paint on", "paint no"))
    assert r"""'demo.paint' op a "no" \ {colour} [not_no]""" in done.stderr


def test_the_generated_suites_run_under_lit_without_an_install(command, process):
    command("init", "toy")
    done = process("-c", "from lit.main import main; main()", "toy/generated/tests", "--filter", "repeat")
    assert (done.returncode, done.stdout.count("PASS:")) == (0, 4), done.stdout
