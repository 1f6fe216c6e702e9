"""Checks each goal of the GPU target on a real GPU, and ends with a line for each. It needs the `dev` extra.

    python gpu_goals.py [GOAL...] [--corpus DIR] [--out DIR]

results    the tests of the kernels pass, and with --corpus each of its kernels/*.mlir agrees with the reference
speed      against the best peer, with torch.compile's max-autotune among them
whole      the same for the whole models of models.py, without max-autotune
sizes      the same for each file in sizes/
latency    the host's time for a call, and a first call with cold caches
memory     compute-sanitizer finds nothing in any candidate at ragged sizes, and offsets pass 2^31
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

import models
import opgen
from call_overhead import microseconds
from measure import fastest
from workloads import FUSION, SMALL, dot_sigmoid_long_stride

HERE = Path(__file__).resolve().parent
PYTEST = [sys.executable, "-m", "pytest", "-q"]
LEAST = {"attention_causal": 0.85, "conv_bias_relu": 0.9}
Verdicts = Iterator[tuple[bool, str]]


def passes(*command: object, **environment: str) -> bool:
    return subprocess.run(list(map(str, command)), cwd=HERE.parent, env=os.environ | environment).returncode == 0


def measured(file: Path, *options: object) -> dict[str, Any]:
    """The report of measure.py, from a cold cache of kernels."""
    file.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        passes(sys.executable, HERE / "measure.py", "--json", file, *options, TRITON_CACHE_DIR=cache)
    return json.loads(file.read_text()) if file.exists() else {}


def judged(report: dict[str, Any], names: list[str], mean: float, least: dict[str, float], rest: float) -> Verdicts:
    """`mean` is for the fusion workloads, and `rest` for each workload that `least` does not name."""
    ratios = {}
    for name in names:
        own, peer = (fastest(report.get(name, {}), prefix) for prefix in ("opgen", "peer"))
        if own and peer:
            ratios[name] = peer[0] / own[0]
        else:
            yield False, f"{name} was not timed"
    if fusion := [ratio for name, ratio in ratios.items() if name in FUSION]:
        found = statistics.geometric_mean(fusion)
        yield found >= mean, f"{len(fusion)} fusion workloads: geometric mean {found:.2f}x, for {mean}x"
    behind = [f"{name} {ratio:.2f}x" for name, ratio in ratios.items() if ratio < least.get(name, rest)]
    yield not behind, f"under their least ratio: {', '.join(behind) or 'none'}"


def results(args: argparse.Namespace) -> Verdicts:
    files = "kernels attention products tuning layers random_programs calling semantics device".split()
    yield passes(*PYTEST, *(f"tests/test_{name}.py" for name in files)), "the tests"
    for file in sorted(args.corpus.resolve().glob("kernels/*.mlir")) if args.corpus else ():
        agrees = passes(sys.executable, "-m", "opgen", "run", file, "--target", "gpu", "--verify")
        kinds = [kernel.kind for kernel in opgen.compile(file, "gpu").kernels.values()] if agrees else []
        is_fused = "attention" not in file.name or set(kinds) - {"map"} == {"attention"}
        yield agrees and is_fused, file.name


def speed(args: argparse.Namespace) -> Verdicts:
    report = measured(args.out / "speed.json", "--autotune")
    yield from judged(report, [make.__name__ for make in SMALL], 2.3, LEAST, 0.95)


def whole(args: argparse.Namespace) -> Verdicts:
    report = measured(args.out / "models.json", "--models")
    yield from judged(report, [make.__name__ for make in models.SMALL], 1, {}, 1)


def sizes(args: argparse.Namespace) -> Verdicts:
    for file in sorted(HERE.glob("sizes/*.json")):
        names = list(json.loads(file.read_text()))
        report = measured(args.out / file.name, "--autotune", "--sizes", file, *names)
        yield from ((holds, f"{file.stem}: {text}") for holds, text in judged(report, names, 2, {}, 0.8))


def latency(args: argparse.Namespace) -> Verdicts:
    report = measured(args.out / "latency.json", "--no-compile")
    firsts = [
        (report.get(x.__name__, {}).get("opgen", {}).get("first_call_s", float("inf")), x.__name__) for x in SMALL
    ]
    yield max(firsts)[0] <= 5, "the slowest first call: {:.1f} s in {}, for 5".format(*max(firsts))
    work = dot_sigmoid_long_stride(b=4, m=24, n=24, k=16)
    kernel, inputs = opgen.compile(work.mlir, "gpu"), [x.cuda() for x in work.inputs()]
    own, eager = microseconds(lambda: kernel(*inputs)), microseconds(lambda: work.torch_fn(*inputs))
    yield own <= 12, f"a tiny call: {own:.1f} us, for 12; eager PyTorch takes {eager:.1f}"


def memory(args: argparse.Namespace) -> Verdicts:
    yield passes(*PYTEST, "tests/test_device.py", "-k", "past_two_to_the_31"), "a buffer past 2^31 elements"
    if not (sanitizer := shutil.which("compute-sanitizer")):
        yield False, "compute-sanitizer is not on the PATH"
        return
    command = sanitizer, "--error-exitcode=1", *PYTEST, "tests/test_device.py", "tests/test_kernels.py", "-k", "ragged"
    yield passes(*command, PYTORCH_NO_CUDA_MEMORY_CACHING="1"), "compute-sanitizer"


GOALS = {goal.__name__: goal for goal in (results, speed, whole, sizes, latency, memory)}


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("goals", nargs="*", metavar="GOAL", help="all, unless some are named")
    cli.add_argument("--corpus", type=Path)
    cli.add_argument("--out", type=Path, default=Path("gpu-goals"), help="for the reports of measure.py")
    args = cli.parse_args()
    if unknown := set(args.goals) - set(GOALS):
        cli.error(f"there is no goal {unknown.pop()}")
    if not torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET") == "1":
        cli.error("this needs a GPU, and TRITON_INTERPRET unset")
    args.out = args.out.resolve()
    args.out.mkdir(parents=True, exist_ok=True)
    verdicts = [(holds, f"{name}: {text}") for name in args.goals or GOALS for holds, text in GOALS[name](args)]
    for holds, text in verdicts:
        print("met   " if holds else "MISSED", text)
    return int(not all(holds for holds, _ in verdicts))


if __name__ == "__main__":
    raise SystemExit(main())
