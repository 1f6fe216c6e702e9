"""What only a real GPU can show."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opgen
import workloads
from candidates import faults_of_each_candidate
from ir_text import Function
from test_products import fp8_product, two_products

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BAD_INDEX = """
import sys, torch, opgen
kernel = opgen.compile(sys.stdin.read(), "gpu")
kernel(torch.ones(9, 8, device="cuda").half(), torch.tensor([0, 2**32 + 1], device="cuda"))
torch.cuda.synchronize()
"""


def test_an_index_out_of_range_is_a_device_side_assertion(process):
    done = process("-c", BAD_INDEX, text=workloads.gather_rows(rows=9, width=8, count=2).mlir)
    assert "'migraphx.gather' op index is out of range for length 9" in done.stdout + done.stderr
    assert done.returncode == 1


def test_a_buffer_past_two_to_the_31_elements():
    f = Function("f")
    rows = 2**19 + 7
    kernel = opgen.compile(f.text(f.op("neg", f.gather(f.arg((rows, 4100), "si8"), f.arg((rows,), "si32"), 0))), "gpu")
    table = torch.randint(-100, 100, (rows, 4100), dtype=torch.int8, device="cuda")
    assert torch.equal(kernel(table, torch.arange(-1, -rows - 1, -1, dtype=torch.int32, device="cuda")), -table.flip(0))


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_call_can_be_captured_in_a_graph_on_another_stream(is_warm, monkeypatch, tmp_path):
    """It has a temporary, and candidates that are not timed yet."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    work = workloads.int4_dot(m=16, n=4096, k=4096)
    kernel, graph = opgen.compile(work.mlir, "gpu"), torch.cuda.CUDAGraph()
    with torch.device("cuda"):
        inputs, others = work.inputs(), work.inputs()
    if is_warm:
        kernel(*inputs)
    with torch.cuda.graph(graph):
        result = kernel(*inputs)
    assert bool(list(tmp_path.glob("*/tiles.json"))) == is_warm
    inputs[0].normal_()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        beside = kernel(*others)
    graph.replay()
    torch.cuda.synchronize()
    for got, arguments in ((result, inputs), (beside, others)):
        torch.testing.assert_close(got, work.torch_fn(*arguments), rtol=2e-2, atol=0.1)


def test_a_kernel_with_descriptors_can_be_the_first_work_of_a_thread():
    work = workloads.dot_bias_relu(m=1024, n=512, k=512)
    kernel, inputs = opgen.compile(work.mlir, "gpu"), [x.cuda() for x in work.inputs()]
    out = torch.zeros_like(expected := kernel(*inputs))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel, *inputs, out=out).result()
    assert torch.equal(out, expected)


LARGE = [
    workloads.gather_rmsnorm(rows=3001, width=1001, count=2503),
    workloads.scatter_rows(rows=3001, width=1001, count=503),
    workloads.scatter_elements(rows=1501, width=1001, count=77),
    workloads.row_gather_mxfp4(rows=3001, width=2880, count=503, run=3),
    workloads.dot_sigmoid_long_stride(b=7, m=1001, n=520, k=200),
    workloads.dot_bias_relu(m=1501, n=1499, k=1023, t="bf16"),
    workloads.dot_bias_relu(m=1501, n=700, k=5003, t="f32"),
    workloads.gather_dot(rows=9001, k=520, count=8001, n=96),
    workloads.int8_dot_requantize(m=3001, n=1008, k=528),
    workloads.conv_bias_relu(n=9, c=48, hw=30, k=136),
    workloads.int4_dot(m=5, n=3001, k=2176, t="f16"),
    workloads.int4_dot(m=700, n=1500, k=2176),
    workloads.mxfp4_dot(m=33, n=3002, k=2880),
    workloads.attention_softcap(b=2, h=3, s=1001, d=80),
    workloads.attention_causal(b=1, h=3, s=1001, d=64, t="f32"),
    workloads.attention_causal(b=1, h=1, s=1001, d=520),
    workloads.paged_decode(b=2, hq=12, hkv=4, s=4112, d=64),
]


@pytest.mark.parametrize(
    "text",
    [
        *(work.mlir for work in LARGE),
        *(fp8_product("f8E4M3FN", result, 1001, 1040, 1499) for result in ("bf16", "f32")),
        two_products(3001, 96, 1001, 72),
    ],
    ids=lambda text: text[11:].partition("(")[0],
)
def test_every_candidate_at_large_and_ragged_sizes(text):
    assert not any(faults_of_each_candidate(text))
