"""What only a real GPU can show."""

import pytest
import torch

import opgen
import workloads
from checking import faults
from ir_text import Function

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


def test_a_call_can_be_captured_in_a_graph_on_another_stream():
    work = workloads.dot_bias_relu(m=1000, n=1024, k=520)
    kernel, graph = opgen.compile(work.mlir, "gpu"), torch.cuda.CUDAGraph()
    with torch.device("cuda"):
        inputs = work.inputs()
    kernel(*inputs)
    with torch.cuda.graph(graph):
        result = kernel(*inputs)
    inputs[0].normal_()
    graph.replay()
    torch.testing.assert_close(result, work.torch_fn(*inputs), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "work",
    [
        workloads.dot_sigmoid_long_stride(b=7, m=1001, n=520, k=200),
        workloads.dot_bias_relu(m=1501, n=1499, k=1023, t="bf16"),
        workloads.int8_dot_requantize(m=3001, n=1008, k=528),
        workloads.conv_bias_relu(n=9, c=48, hw=30, k=136),
        workloads.int4_dot(m=5, n=3001, k=2176, t="f16"),
        workloads.int4_dot(m=700, n=1500, k=2176),
        workloads.mxfp4_dot(m=33, n=3001, k=2080),
        workloads.attention_softcap(b=2, h=3, s=1001, d=80),
        workloads.paged_decode(b=2, hq=12, hkv=4, s=4096, d=64),
    ],
    ids=lambda work: work.mlir[11:].partition("(")[0],
)
def test_large_and_ragged(work):
    assert faults(work.mlir, "gpu") == []
