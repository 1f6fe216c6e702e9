"""The CPU target: its schedules on several kinds of host, its functions, its threads and its memory."""

import ctypes
import gc
import math
import mmap
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

import opgen
import workloads
from checking import ROOT, faults, one_op, programs
from ir_text import Function
from opgen.execution.agreement import verify
from opgen.execution.arrays import address, argument, bits
from opgen.execution.layout import DTYPES
from opgen_lowerings.cpu import host, recycling, target
from opgen_lowerings.cpu.stage import Stage
from opgen_lowerings.fusion.numerics import op
from sized_programs import scatter, sized_program

HERE = host.this_host()
HOSTS = [
    HERE._replace(threads=3, streamed=0),
    HERE._replace(features=HERE.features & {"f16c", "neon"}, lanes=16, registers=32, level2=1 << 18, threads=7),
    HERE._replace(features=frozenset(), lanes=4, registers=32, threads=64),
]
"""LLVM makes vectors of any width from those that the machine has."""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and mprotect")
with_avx2 = pytest.mark.skipif("avx2" not in HERE.features, reason="needs AVX2")
pytestmark = pytest.mark.filterwarnings("ignore:.*out_lens")


@pytest.fixture
def compile_for(monkeypatch):
    def compile_(machine, text):
        monkeypatch.setattr(target, "this_host", lambda: machine)
        return opgen.compile(text)

    return compile_


def fenced(value, layout, at_end):
    """A copy of an argument that starts or ends at a page that cannot be read."""
    value, layout = argument(value, layout), layout.stored
    size = layout.span * layout.dtype.itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address(memory) + start), mmap.PAGESIZE, 0) == 0
    copy = layout.view(memory[mmap.PAGESIZE + at_end * (room - size) :][:size])
    bits(copy)[...] = bits(value)
    return copy


def fenced_faults(kernel, text, at_end=True):
    reference = opgen.compile(text, "reference")
    arguments = zip(reference.sample_arguments(0), kernel.signature.arguments, strict=True)
    return verify(kernel, reference, [fenced(x, layout, at_end) for x, layout in arguments])[1]


@on_linux
@pytest.mark.parametrize("seed", range(60))
def test_schedules_agree_with_the_reference_and_stay_inside_their_arguments(compile_for, seed):
    text = sized_program(seed)
    assert fenced_faults(compile_for(HOSTS[seed // 9 % len(HOSTS)], text), text, seed % 2) == [], text


@on_linux
@pytest.mark.parametrize("seed", range(40))
def test_the_last_update_of_a_scatter_wins_across_tiles_and_layouts(compile_for, seed):
    text = scatter(Function("f"), Random(seed))
    assert fenced_faults(compile_for(HOSTS[seed % len(HOSTS)], text), text, seed % 2) == [], text


def test_two_guarded_loads_whose_guards_are_read_from_scratch():
    f = Function("f")
    x = f.gather(f.gather(f.arg((3, 3), "f32", (6, 1)), f.arg((5,), "si32"), 1), f.arg((5,), "si32"), 0)
    x = f.op("sigmoid", f.op("scatter_none", x, f.arg((5, 5), "si32"), x))
    assert faults(f.text(f.op("neg", f.transpose(x, 1, 0))), "cpu") == []


@with_avx2
@pytest.mark.parametrize("level", ["avx2", "sse2"])
def test_random_programs_on_an_older_instruction_set(monkeypatch, level):
    monkeypatch.setenv("OPGEN_CPU_ISA", level)
    ops = "dot quant_dot convolution convert softmax quantizelinear dequantizelinear floor unpack".split()
    for text in [*(programs().function(seed, 3, ops) for seed in range(12)), workloads.mxfp4_dot(3, 20, 64).mlir]:
        assert faults(text, "cpu") == [], text


@pytest.mark.parametrize(("name", "value"), [("OPGEN_CPU_ISA", "avx3"), ("OPGEN_NUM_THREADS", "0")])
def test_a_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(opgen.Error, match=f"{name} must be .*, not '{value}'"):
        opgen.compile(ROOT / "examples/embedding.mlir")


@with_avx2
@pytest.mark.parametrize(
    ("work", "instruction"),
    [
        (workloads.int8_dot_requantize(40, 70, 90), rb"\x62[\x02-\xf2][\x05-\x7d][\x40\x48]\x50"),  # vpdpbusd
        (workloads.mxfp4_dot(2, 40, 64), rb"\x62[\x02-\xf2][\x05-\x7d][\x40\x48]\x36"),  # vpermd
    ],
    ids=["int8", "mxfp4"],
)
def test_it_compiles_for_avx512(compile_for, tmp_path, work, instruction):
    machine = host.with_features({*host.LEVELS["avx512"][1], "vnni"}, 1, "cascadelake")
    compile_for(machine, work.mlir).native.engine.dump_to_object_file(str(tmp_path / "kernel.o"))
    assert re.search(instruction, (tmp_path / "kernel.o").read_bytes())


@pytest.mark.parametrize("feature", ["vnni", "sdot"])
@pytest.mark.parametrize("sizes", [(40, 70, 4099), (3, 50, 260)])
def test_products_of_four_bytes_with_the_instruction_spelled_out(compile_for, monkeypatch, feature, sizes):
    def spelled_out(body, node, width):
        def byte(x, i, shift):
            return op(shift, op("shli", x, 8 * i), 24)

        total, a, b = node.args
        for i in range(4):
            total = op(
                "addi",
                total,
                op("muli", byte(a, i, "shrui" if "busd" in node.attr[0] else "shrsi"), byte(b, i, "shrsi")),
            )
        return body.operand(total, width)

    monkeypatch.setattr(Stage, "intrinsic", spelled_out)
    f, (m, n, k) = Function("f"), sizes
    text = f.text(f.dot(f.arg((m, k), "si8"), f.arg((k, n), "si8", (1, k)), "quant_dot", "si32"))
    kernel = compile_for(HERE._replace(features=frozenset([feature]), threads=1), text)
    reference = opgen.compile(text, "reference")
    assert verify(kernel, reference, reference.sample_arguments(0))[1] == []


SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    1e-40,
    -1e-40,
    3e38,
    -3e38,
    math.inf,
    -math.inf,
    math.nan,
]
EXACT = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": lambda x: np.vectorize(math.erf)(x.astype(np.float64)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def errors_in_ulps(got, exact):
    """Infinite wherever only one is finite, or zeros differ in sign."""
    rounded = exact.astype(got.dtype)
    is_same = (bits(got) == bits(rounded)) | (np.isnan(got) & np.isnan(rounded))
    errors = np.nan_to_num(np.abs(got - exact) / np.spacing(np.abs(rounded)), nan=np.inf)
    return np.where(is_same, 0, np.where((got == 0) & (exact == 0), np.inf, errors))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT)
def test_functions_are_within_a_few_ulps(name, dtype):
    random, reach = np.random.default_rng(0), -math.log(np.finfo(dtype).tiny) if name == "sigmoid" else 800
    anywhere = random.integers(0, 256, 80_000, np.uint8).view(dtype)[: 0 if name == "sigmoid" else None]
    with np.errstate(all="ignore"):
        x = np.concatenate(
            [SPECIAL, anywhere, *(random.uniform(-n, n, 20_000) for n in (0.1, 1, 6, reach))], dtype=dtype
        )
        got = opgen.compile(one_op(name, [x], x.shape))(x)
        assert errors_in_ulps(got, EXACT[name](x.astype(np.longdouble))).max() <= 4


def test_pow_is_that_of_c():
    random = np.random.default_rng(0)
    x, y = (np.float32([*grid.flat, *random.uniform(-5, 40, 9000)]) for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        got = opgen.compile(one_op("pow", [x, y], x.shape))(x, y)
        assert errors_in_ulps(got, np.power(x, y, dtype=np.float64)).max() <= 1


@with_avx2
@pytest.mark.parametrize("element", ["f16", "bf16", "f8E4M3FN", "f8E5M2", "f8E5M2FNUZ", "f6E2M3FN"])
def test_every_narrow_float_converts_without_instructions_for_it(monkeypatch, element):
    monkeypatch.setenv("OPGEN_CPU_ISA", "sse2")
    dtype = DTYPES[element]
    narrow = np.arange(64 if "f6" in element else 256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        wide = narrow.astype(np.float32)
        np.testing.assert_array_equal(opgen.compile(one_op("convert", [narrow], narrow.shape, "f32"))(narrow), wide)
        ties = (wide + np.roll(wide, 1)) / 2
        x = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 2 * wide])
        got = opgen.compile(one_op("convert", [x], x.shape, element))(x)
        np.testing.assert_array_equal(got.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(("shape", "axis"), [((4_000_000,), 0), ((500_000, 8), 0)])
def test_a_long_sum_does_not_drift(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    total = opgen.compile(one_op("reduce_sum", [x], (1, *shape[1:]), attrs=f"axes = [{axis}]"))(x)
    np.testing.assert_allclose(total, shape[axis] * float(x.flat[0]), rtol=5e-6)


def negation(count):
    f = Function("f")
    return f.text(f.op("neg", f.arg((count,), "f32")))


@pytest.mark.parametrize("offset", [0, 1, 13])
def test_a_streamed_result_may_start_anywhere(compile_for, offset):
    x, memory = np.arange(50_001, dtype=np.float32), np.ones(50_100, np.float32)
    compile_for(HERE._replace(streamed=0), negation(x.size))(x, out=memory[offset:][: x.size])
    np.testing.assert_array_equal(memory, [*[1] * offset, *-x, *[1] * (99 - offset)])


def test_the_first_bad_index_is_named_whichever_thread_meets_it(compile_for):
    kernel = compile_for(HOSTS[0], workloads.gather_narrow(rows=10, width=2, count=900_001, t="f32").mlir)
    table, ids = np.ones((10, 2), np.float32), np.zeros(900_001, np.int32)
    for place, value in ((-1, -11), (5, 10)):
        ids[place] = value
        with pytest.raises(IndexError, match=f"gather.* {value}\\b"):
            kernel(table, ids)
    assert kernel(table, ids * 0).sum() == 1_800_002


def test_threads_may_share_kernels_that_share_the_pool(compile_for):
    kernel = compile_for(HOSTS[0], workloads.dot_bias_relu(150, 200, 300, "f32").mlir)
    x, w, bias = np.ones((150, 300), np.float32), np.ones((200, 300), np.float32).T, np.zeros(200, np.float32)
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda i: (kernel(x * i, w, bias) == 300 * i).all(), range(200)))


LIFE = """
import gc, os, sys, threading, time, numpy as np, opgen
def threads():
    return len(os.listdir("/proc/self/task"))
small, large = (opgen.compile(sys.argv[1].replace("COUNT", str(n))) for n in (100, 4_000_000))
x, before = np.ones(4_000_000, np.float32), threads()
assert small(x[:100]).sum() == -100 and threads() == before
assert large(x).sum() == -x.size and threads() == before + 5
time.sleep(0.1)
start = time.process_time()
time.sleep(0.2)
assert time.process_time() - start < 0.02, "idle threads spin"
def forever():
    while True:
        large(x)
threading.Thread(target=forever, daemon=True).start()
for _ in range(5):
    if not (child := os.fork()):
        os._exit(int(large(x).sum() != -x.size or threads() != 6))
    assert os.waitpid(child, 0)[1] == 0
del small
gc.collect()
"""


@on_linux
def test_the_pool_starts_late_sleeps_survives_forks_and_lets_the_process_end(process, monkeypatch):
    monkeypatch.setenv("OPGEN_NUM_THREADS", "6")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = process("-W", "ignore", "-c", LIFE, negation(77).replace("77", "COUNT"))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/hidden", {"cpu.max": "50000 100000"}, [1]),
        (
            "2:cpu,cpuacct:/\n1:cpuset:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "4", "cpu,cpuacct/cpu.cfs_period_us": "2"},
            [2],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_control_groups_limit_the_threads(tmp_path, membership, files, limits):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(host.quotas(tmp_path / "membership", tmp_path)) == limits


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_result_is_recycled_only_after_its_last_view(library):
    kernel, x = opgen.compile(negation(1 << 19)), pytest.importorskip(library).asarray(np.ones(1 << 19, np.float32))
    view = kernel(x)[:9].reshape(3, 3)
    gc.collect()
    assert kernel(x + x)[0] == -2
    assert view.sum() == -9
    place = address(np.asarray(view))
    del view
    assert address(np.asarray(kernel(x))) == place


def test_temporaries_share_memory_once_they_are_dead():
    f = Function("f")
    x, w = f.arg((512, 16), "f32"), f.arg((16, 16), "f32")
    for _ in range(6):
        x = f.op("tanh", f.dot(x, w))
    assert faults(f.text(x), "cpu") == []
    assert opgen.compile(f.text(x)).workspace < 3 * 512 * 16 * 4


def test_a_term_that_is_the_same_along_a_row_is_not_kept_for_each_column():
    f = Function("f")
    weights = f.op("softmax", f.stretch(f.arg((1,), "f32"), (1, 3)), attrs="axis = 1")
    assert faults(f.text(f.dot(weights, f.arg((3, 3), "f32"))), "cpu") == []


def test_nothing_is_prefetched_from_a_place_that_is_always_padding():
    f = Function("f")
    image, filter = f.arg((32, 4, 1, 1), "f32"), f.arg((6, 2, 1, 1), "f32", (0, 4, 1, 1))
    window = "dilation = [1, 1], group = 2, padding = [1, 0, 1, 0], stride = [1, 2]"
    assert faults(f.text(f.op("convolution", image, filter, attrs=window, shape=(32, 6, 3, 1))), "cpu") == []


def test_idle_memory_is_bounded():
    loans = [recycling.borrow(recycling.MOST_IDLE_BYTES // 3, "a test") for _ in range(5)]
    del loans
    assert len(recycling.IDLE) == 3
    recycling.IDLE.clear()


def test_a_result_that_is_too_large_is_named():
    f = Function("f")
    kernel = opgen.compile(f.text(f.op("neg", f.stretch(f.arg((1,), "f32"), (1 << 58,)))))
    with pytest.raises(MemoryError, match="cannot allocate 1,152,921,504,606,846,976 bytes for result 0"):
        kernel(np.ones(1, np.float32))


def test_bench_times_each_kernel(command):
    status, output, _ = command("bench", ROOT / "examples/embedding.mlir")
    assert status == 0
    assert "check" in output
