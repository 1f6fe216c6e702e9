"""Each feature of migraphx.attention against the same thing spelled out in PyTorch."""

import numpy as np
import pytest
import torch

import opgen
from checking import faults, launches
from ir_text import Function

B, HQ, HKV, SQ, SK, D, DV = 2, 4, 2, 5, 24, 8, 6
FEATURES = ["none", "causal", "kvcache", "causal|prefix_offset", "kvcache|sliding_window", "splitkv"]
FEATURES += ["kvcache|causal|prefix_offset|sliding_window|splitkv"]


def attention(features, element="f32"):
    """With grouped heads, a bias added in the body, and the lse."""
    f, chunks = Function("f"), (3,) * ("splitkv" in features)
    q, k, v = f.arg((B, HQ, SQ, D), element), f.arg((B, HKV, D, SK), element), f.arg((B, HKV, SK, DV), "f32")
    bias = f.arg((B, HQ, *chunks, SQ, SK // max((1, *chunks))), "f32")
    scores = f.value(bias.shape, "f32" if element == "f32" else "i32")
    clauses = "".join(
        f" {clause}({(x := f.arg((B, HQ), 'si32')).name} : {x.full})"
        for feature, clause in (("kvcache", "current_seq_len"), ("prefix_offset", "prefix_offset"))
        if feature in features
    )
    out, lse = f.value((B, HQ, *chunks, SQ, DV), "f32"), f.value((B, HQ, *chunks, SQ), "f32")
    options = " splitKV = 3" * bool(chunks) + " slidingWindowSize = 4" * ("sliding" in features)
    return f"""func.func @f({", ".join(f"{a.name}: {a.full}" for a in f.args)}) -> ({out.full}, {lse.full}) {{
      %o, %l = migraphx.attention {q.name}, {k.name}, {v.name} pre_softmax_inputs({bias.name} : {bias.full}){clauses} {{
      ^bb0(%s: {scores.full}, %b: {bias.full}):
        %t = migraphx.{"add" if element == "f32" else "dequantizelinear"} %s, %b : {scores.bare}, {bias.bare} -> {bias.bare}
        migraphx.yield %t : {bias.full}
      }} features = "{features}"{options} : {q.bare}, {k.bare}, {v.bare} -> {out.bare}, {lse.full}
      return %o, %l : {out.full}, {lse.full}
    }}"""


def in_torch(features, q, k, v, bias, *positions):
    k, v = (x.repeat_interleave(HQ // HKV, 1) for x in (k, v))
    i, j = torch.arange(SQ)[:, None], torch.arange(SK)
    keep = torch.ones(B, HQ, SQ, SK, dtype=torch.bool)
    if "causal" in features:
        keep &= j <= i + (positions[-1][..., None, None] if "prefix_offset" in features else 0)
    if "kvcache" in features:
        keep &= j <= positions[0][..., None, None]
    if "sliding_window" in features:
        keep &= j >= positions[0][..., None, None] - 4
    chunks = 3 if "splitkv" in features else 1
    scores, keep = (torch.stack(x.chunk(chunks, -1), 2) for x in (q @ k, keep))
    scores = (scores + bias.reshape(scores.shape)).masked_fill(~keep, -torch.inf)
    out = scores.softmax(-1).nan_to_num(0) @ torch.stack(v.chunk(chunks, 2), 2)
    return out.squeeze(2), scores.logsumexp(-1).squeeze(2)


@pytest.mark.parametrize("features", FEATURES)
def test_feature(features, target):
    text = attention(features)
    arguments = [torch.from_numpy(x) for x in opgen.compile(text, "reference").sample_arguments(3)]
    for positions in arguments[4:]:
        positions[0, 0] = -1  # hides every key
    for got, expected in zip(opgen.compile(text, target)(*arguments), in_torch(features, *arguments), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_integer_scores(compiled):
    assert faults(attention("causal", "i8").replace("xf32, 480x120x24x1>", "xf32, 0x0x0x0>"), compiled) == []


@pytest.mark.parametrize("features", FEATURES)
def test_it_is_one_kernel(features):
    assert launches(attention(features)) == ["attention"]
