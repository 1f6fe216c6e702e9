"""Functions around a convolution or an attention, which every lowering path is tried on."""

from ir_text import Function


def convolution(name, image, filter, group=1, stride=1, dilation=1, padding=(0, 0), element="f32", result=None):
    f, pads = Function("f"), [n for n in padding for _ in image[2:]]
    x, w = f.arg(image, element), f.arg(filter, element)
    return f.text(f.convolution(x, w, name, group, stride, dilation, pads, 'perf_config = "v2:1"', result))


CONVOLUTIONS = [
    convolution("convolution", (2, 4, 9), (6, 2, 3), group=2, stride=2, padding=(1, 0)),
    convolution(
        "convolution", (1, 3, 8, 7), (6, 1, 2, 3), group=3, stride=3, dilation=2, padding=(2, 1), element="f16"
    ),
    convolution("convolution", (2, 2, 1, 6), (3, 2, 1, 1), stride=5, padding=(2, 0), element="bf16", result="f32"),
    convolution("quant_convolution", (1, 4, 4, 5, 3), (2, 2, 2, 1, 2), 2, padding=(0, 1), element="si8", result="si32"),
    convolution("backwards_data_convolution", (2, 4, 3, 4), (4, 3, 2, 3), 2, stride=2, dilation=2, padding=(3, 1)),
    convolution("backwards_data_convolution", (1, 2, 5), (2, 3, 3), stride=3, element="f16"),
]


def attention(heads, features="", split=1, has_body=False, element="f32"):
    f, chunks = Function("f"), (split,) * (split > 1)
    q, k, v = f.arg((2, 4, 5, 8), element), f.arg((2, heads, 8, 6), element), f.arg((2, heads, 6, 3), element)
    out, lse, clauses, body = f.value((2, 4, *chunks, 5, 3), element), f.value((2, 4, *chunks, 5), "f32"), "", ""
    if has_body:
        s = f.arg((2, 4, *chunks, 5, 6 // split), element)
        clauses += f" pre_softmax_inputs({s.name} : {s.full})"
        body = f"^bb0(%qk: {s.full}, %s: {s.full}):\n%m = migraphx.sub %qk, %s : {s.bare}, {s.bare} -> {s.bare}\n"
        body += f"migraphx.yield %m : {s.full}\n"
    for feature, clause in (("kvcache", "current_seq_len"), ("prefix_offset", "prefix_offset")):
        if feature in features:
            clauses += f" {clause}({(n := f.arg((2, 4), 'si32')).name} : {n.full})"
    settings = f'features = "{features}"' * bool(features) + f" splitKV = {split}" * (split > 1)
    settings += " slidingWindowSize = 2" * ("sliding" in features)
    arguments, types = ", ".join(f"{a.name}: {a.full}" for a in f.args), f"{out.full}, {lse.full}"
    return f"""func.func @f({arguments}) -> ({types}) {{
      %o, %l = migraphx.attention {q.name}, {k.name}, {v.name}{clauses} {{\n{body}}} softmax_type = f32 {settings}
        : {q.bare}, {k.bare}, {v.bare} -> {out.bare}, {lse.full}
      return %o, %l : {types} }}"""


ATTENTIONS = [
    attention(4, element="f16"),
    attention(2, "kvcache|causal|prefix_offset", has_body=True),
    attention(1, "kvcache|causal|sliding_window|splitkv", split=2, has_body=True),
]
