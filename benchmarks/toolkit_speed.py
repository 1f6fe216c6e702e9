"""Times each command as a whole process, and `opgen opt` beside xDSL.

python toolkit_speed.py [--no-peer] [FILE.td...]
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
OPGEN = [sys.executable, "-m", "opgen"]


def measure(label: str, *command: str | Path, runs: int = 3, cwd: Path | None = None) -> float:
    """The median time of a command, which is printed with its peak memory."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=cwd).pid, 0)
        times.append(time.perf_counter() - start)
        if status:
            raise SystemExit(f"{label} failed")
    seconds = sorted(times)[runs // 2]
    print(f"{label:36} {seconds:7.2f} s {usage.ru_maxrss / 1024:7.0f} MB", flush=True)
    return seconds


def module_of(ops: int, folder: Path) -> Path:
    with (path := folder / f"{ops}.mlir").open("w") as file:
        subprocess.run([sys.executable, HERE / "large_module.py", str(ops)], stdout=file, check=True)
    return path


def project_of(ops: int, folder: Path) -> Path:
    """A dialect of ops that all differ, so that none can share another's search for negative tests."""
    specs = folder / f"project{ops}" / "opdefs"
    (specs / "many").mkdir(parents=True)
    shutil.copy(HERE.parent / "opdefs/traits.yaml", specs)
    (specs / "many/dialect.yaml").write_text("version: 1\n")
    op = (
        "op{0}:\n  operands: {{x: Tensor}}\n  attributes: {{axis: i64}}\n  results: {{y: {{equals: x}}}}\n"
        "  rules:\n    fits: {{check: 0 <= axis < x.rank + {0} % 1, message: bad axis}}\n"
        "  examples: [{{x: 'tensor<2x{0}xf32>', axis: 0}}]\n"
    )
    (specs / "many/ops.yaml").write_text("".join(op.format(i + 2) for i in range(ops)))
    return specs.parent


def other_commands(folder: Path) -> None:
    measure("init", *OPGEN, "init", "toy", runs=1, cwd=folder)
    measure("export", *OPGEN, "export", "--irdl", "toy", "--project", folder / "toy")
    for file in (Path(word) for word in sys.argv[1:] if word.endswith(".td")):
        measure(f"import, {file.name}", *OPGEN, "import", file, "-o", folder / file.stem, runs=1)
    script = "import models; print(models.transformer(24, 1, 200, 4, 64, 'f32').mlir)"
    (model := folder / "model.mlir").write_bytes(subprocess.check_output([sys.executable, "-c", script], cwd=HERE))
    for label, file in (("the example", HERE.parent / "examples/embedding.mlir"), ("24 layers", model)):
        for command in ("run", "compile", "bench"):
            measure(f"{command}, {label}", *OPGEN, command, file)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large = module_of(50_000, folder)
        ours = measure("opt, 50,000 ops", *OPGEN, "opt", large, runs=5)
        if "--no-peer" not in sys.argv:
            peer = measure("xDSL, 50,000 ops", sys.executable, HERE / "xdsl_peer.py", large, runs=1)
            print(f"opgen is {peer / ours:.1f}x faster")
        measure("opt, 500,000 ops", *OPGEN, "opt", module_of(500_000, folder), runs=1)
        measure("opt, 50 ops", *OPGEN, "opt", module_of(50, folder), runs=9)
        measure("importing the MLIR bindings", sys.executable, "-c", "import torch_mlir.ir", runs=9)
        count = 12_500_000
        (blob := folder / "blob.mlir").write_text(
            f'func.func @f() {{\n%0 = migraphx.literal(dense<"0x{os.urandom(4 * count).hex()}"> : tensor<{count}xf32>)'
            f" : <{count}xf32, 1>\nreturn\n}}\n"
        )
        measure("opt, a 100 MB hex literal", *OPGEN, "opt", blob, runs=1)
        measure("build, this project", *OPGEN, "build", "--check", "--project", HERE.parent)
        for ops in (100, 1000):
            measure(f"build, {ops} ops", *OPGEN, "build", "--project", project_of(ops, folder), runs=1)
        other_commands(folder)


if __name__ == "__main__":
    main()
