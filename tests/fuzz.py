"""Fuzzes a parser with atheris, which is installed by hand: python tests/fuzz.py PARSER SECONDS FOLDER [SEED.mlir ...]

PARSER is text, format, rule or spec. Each distinct traceback or hang is kept in FOLDER/finds, and the run goes on.
A crash ends it, and libFuzzer keeps that input there too. Another run with the same FOLDER resumes.
"""

import json
import re
import signal
import sys
import traceback
from contextvars import copy_context
from pathlib import Path
from random import Random
from zlib import crc32

import atheris
import yaml

with atheris.instrument_imports(include=["opgen", "opgen_dialects"]):
    from opgen.emit.project import dialect_files
    from opgen.runtime import plugins
    from opgen.runtime.context import load_dialect
    from opgen.runtime.diagnostics import Error, Source
    from opgen.runtime.module import Module
    from opgen.spec.project import read_project

    ROOT = Path(__file__).parents[1]
    for built in ROOT.glob("*/**/generated/MANIFEST"):  # the example and the test projects, if they are built
        plugins.load_project(str(built.parents[1]))
    for dialect in plugins.names("dialects"):
        load_dialect(dialect)

PARSER, SECONDS, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
HANG_SECONDS = 10
TOKEN = re.compile(rb"[\w$%!#^@.-]+|`[^`]*`|\s+|.", re.DOTALL)
EXTREMES = b"0 -1 65536 99999999999999999999 1e999 0x ? * ** null ~ [] {} &a *a <<: \\ \0 \xc3\xa9 \xd9\xa3 //".split()
DIALECT = """\
version: 1
include: [standard]
enums:
  mode: {cases: [up, down], attribute: mode}
types:
  box: {parameters: {size: i64}, examples: ["<1>"]}
"""
OP = """\
op:
  operands: {a: Tensor, b: "Optional[Tensor]", c: "Variadic[Tensor]"}
  attributes: {n: {type: i64, default: 0}, m: "Optional[mode]"}
  results: {out: Tensor}
  examples: [{a: "tensor<4x8xf32>", out: "tensor<4xf32>"}]
"""
FORMAT = "$a (`,` $b^ `:` type($b))? `[` $c `]` oilist(`n` $n | `m` $m) attr-dict `:` type($a) type($c) `->` type($out)"
RULE = "all(d > n for d in a.shape[1:]) and (b is None or b.rank == 2) and sum([len(c), 1]) < max(range(9))"


def build(dialect, ops):
    (folder := FOLDER / "opdefs/demo").mkdir(parents=True, exist_ok=True)
    (folder / "dialect.yaml").write_bytes(dialect)
    (folder / "ops.yaml").write_bytes(ops)
    for model in read_project(FOLDER):
        copy_context().run(dialect_files, model, [])


def parse(data):
    if PARSER == "text":
        module = Module(Source.decode("in.mlir", data), keep_locations=len(data) % 2)
        module.text(), module.text(generic=True, locations=True)
    elif PARSER == "spec":
        build(*data.partition(b"\n---\n")[::2])
    else:
        text = json.dumps(data.decode(errors="replace"), ensure_ascii=False)
        entry = f"format: {text}" if PARSER == "format" else f"rules: {{r: {{check: {text}, message: m}}}}"
        build(DIALECT.encode(), f"{OP}  {entry}\n".encode())


def seeds():
    if PARSER == "text":
        for path in [*ROOT.glob("**/generated/tests/**/*.mlir"), *map(Path, sys.argv[4:])]:
            yield from (part for part in path.read_text().split("// -----")[:4] if len(part) < 3000)
        return
    yield {"format": FORMAT, "rule": RULE, "spec": f"{DIALECT}---\n{OP}"}[PARSER]
    for head in ROOT.glob("**/opdefs/*/dialect.yaml"):
        for path in sorted(set(head.parent.glob("*.yaml")) - {head}):
            if PARSER != "spec":
                yield from re.findall(
                    rf"{'format' if PARSER == 'format' else 'check'}: \"?([^\"\n]+)", path.read_text()
                )
                continue
            for name, op in yaml.load(path.read_text(), yaml.BaseLoader).items():
                yield f"{head.read_text()}---\n{yaml.dump({name: op}, sort_keys=False)}"


def mutate(data, size, seed):
    """Mostly whole tokens, since few inputs with a changed byte get past the first check."""
    random, tokens = Random(seed), TOKEN.findall(data)
    if random.random() < 0.3 or not tokens:
        return atheris.Mutate(data, size)
    i = random.randrange(len(tokens))
    run = tokens[(j := random.randrange(len(tokens))) : j + random.randint(1, 8)]
    new = random.choice([[], run, [random.choice(WORDS)], [random.choice(WORDS)], [random.choice(EXTREMES)]])
    tokens[i : i + random.choice([0, 1, 1, 1, len(run)])] = new
    return b"".join(tokens)[:size]


def hang(*_):
    raise TimeoutError


def attempt(data):
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        parse(data)
    except Error:
        pass
    except Exception as fault:
        frame = [frame for frame in traceback.extract_tb(fault.__traceback__) if "opgen" in frame.filename][-1]
        find = FOLDER / f"finds/{type(fault).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
        if not find.exists():
            find.write_bytes(data)
            find.with_suffix(".txt").write_text(traceback.format_exc(-8), errors="replace")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


for name in ("corpus", "finds"):
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
SEEDS = [seed.encode() for seed in seeds()]
WORDS = sorted({token for seed in SEEDS for token in TOKEN.findall(seed)})
for seed in SEEDS:
    (FOLDER / f"corpus/{crc32(seed)}").write_bytes(seed)
signal.signal(signal.SIGVTALRM, hang)
OPTIONS = [f"-max_total_time={SECONDS}", f"-artifact_prefix={FOLDER}/finds/", "-timeout=120", "-print_final_stats=1"]
atheris.Setup([sys.argv[0], str(FOLDER / "corpus"), *OPTIONS], attempt, custom_mutator=mutate)
atheris.Fuzz()
