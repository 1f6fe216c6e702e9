"""Describes the sm_90 machine code of each workload's kernels. It needs no GPU.

    python machine_code.py [NAME...] [--sizes FILE] [--candidates] [--yardsticks FILE]

A row gives registers, bytes spilled, shared memory, the widest load and store, and the instructions of the main loop
(or of the whole kernel, if it has none) by kind. `waits` are for the matrix unit: one for each `wgmma` means that ptxas
has serialised them. A file of yardsticks defines YARDSTICKS, a launcher and its configurations for each workload; the
one that was fastest on an H100 is shown.
"""

from __future__ import annotations

import argparse
import re
import runpy
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import triton

from opgen_lowerings.gpu.offline import compiled_steps
from workloads import Workload, suite

KINDS = {
    "wgmma": r"[HIQ]GMMA",
    "waits": r"WARPGROUP\.DEPBAR",
    "mma": r"[HI]MMA",
    "tma": r"UTMA(LDG|STG)",
    "async": r"LDGSTS",
    "global": r"(LDG|STG|RED|ATOMG)\b",
    "shared": r"LDS|STS",
    "local": r"LDL|STL",
    "special": r"MUFU|I2F\b|F2I|F2F\b",
    "float": r"[FH](ADD|MUL|FMA|MNMX|SEL|SETP)|F2FP|I2FP",
    "barrier": r"BAR",
}
FASTEST_YARDSTICKS = {
    "gather_rows": dict(BR=1, BC=4096, num_warps=8),
    "gather_narrow": dict(BR=32, num_warps=4),
    "gather_inner": dict(BR=1, STAGED=True, num_warps=16),
    "gather_rmsnorm": dict(num_warps=8),
    "scatter_rows": dict(BR=2, num_warps=4),
    "scatter_elements": dict(num_warps=16),
    "relayout_long_stride": dict(BC=128, BP=128, num_warps=4),
    "row_gather_mxfp4": dict(BB=512, num_warps=8),
    "dot_sigmoid_long_stride": dict(BM=128, BN=128, num_warps=4, num_stages=5),
    "gather_dot": dict(BM=128, BK=64, num_warps=4, num_stages=3),
    "conv_bias_relu": dict(BI=4, BK=64),
    "attention_causal": dict(BM=64, num_stages=3),
    "attention_softcap": dict(BM=64, num_stages=3),
    "paged_decode": dict(BN=128, SPLIT=1, num_stages=3),
    "mxfp4_dot": dict(BN=64, SPLIT=1, num_stages=4),
}
"""Where it is not the first configuration."""


def main_loop(sass: str) -> list[str]:
    """The shortest loop among those with the most products."""
    lines = [(int(at, 16), text) for at, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([^;]+);", sass)]
    jumps = [(int(m[1], 16), at) for at, text in lines if (m := re.match(r"BRA.*0x(\w+)", text))]
    loops = [[text for at, text in lines if start <= at <= stop] for start, stop in jumps if start < stop]
    loops = [loop for loop in loops if len(loop) > 24 and not any(re.match("EXIT|CALL", text) for text in loop)]
    whole = [text for _, text in lines if not text.startswith("NOP")]
    return max(loops, key=lambda x: (sum(bool(re.match(r"\w+MMA", t)) for t in x), -len(x)), default=whole)


def dumped(kernel: Any, option: str) -> str:
    command = [triton.knobs.nvidia.cuobjdump.path, option, kernel.metadata_group[f"{kernel.name}.cubin"]]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def resources(kernel: Any) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", dumped(kernel, "-res-usage"))}


def described(kernel: Any) -> str:
    sass, usage, options = dumped(kernel, "-sass"), resources(kernel), kernel.metadata
    loop = main_loop(sass)
    mix = Counter(next((kind for kind, pattern in KINDS.items() if re.match(pattern, text)), "") for text in loop)
    load, store = (
        max((int(m[1] or 32) for m in re.finditer(rf"\b{name}\.E\S*?(?:\.[US]?(128|64|16|8)\S*)? ", sass)), default="-")
        for name in ("LDG(?:STS)?", "STG")
    )
    return (
        f"{options.num_warps:2}w {options.num_stages}s {usage['REG']:>3} regs {usage['STACK']:>4} spilled "
        f"{options.shared // 1024:3} KB, ld/st {load}/{store}, {len(loop):4} ops: "
        + ", ".join(f"{mix[kind]} {kind}" for kind in KINDS if mix[kind])
    )


def yardstick_kernels(file: Path, name: str, work: Workload) -> Iterator[Any]:
    names, compiled = runpy.run_path(str(file)), []
    launcher, configurations = names["YARDSTICKS"][name]
    fastest = next(x for x in configurations if FASTEST_YARDSTICKS.get(name, {}).items() <= x.items())
    for kernel in (x for x in names.values() if isinstance(x, triton.JITFunction)):
        kernel.run = lambda *a, run=kernel.run, **k: compiled.append(run(*a, **k | {"warmup": True}))
    with torch.device("meta"):
        launcher(*work.inputs(), **fastest)()
    yield from compiled


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("names", nargs="*")
    cli.add_argument("--sizes", type=Path, help="JSON of {workload: {parameter: value}}")
    cli.add_argument("--candidates", action="store_true", help="also those that a first call would time")
    cli.add_argument("--yardsticks", type=Path)
    args = cli.parse_args()
    for name, work in suite(sizes=args.sizes).items():
        if args.names and name not in args.names:
            continue
        print(name)
        for step in compiled_steps(work.mlir, candidates=slice(None if args.candidates else 1)):
            for i, candidate in enumerate(step):
                for kernel in candidate:
                    label = f"{'or ' * bool(i)}{kernel.name.split('_')[-2]}"
                    print(f"  {label:13}{described(kernel)}", flush=True)
        for kernel in yardstick_kernels(args.yardsticks, name, work) if args.yardsticks else ():
            print(f"  {'yardstick':13}{described(kernel)}", flush=True)


if __name__ == "__main__":
    main()
