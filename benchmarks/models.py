"""Whole models as workloads, for `measure.py --models`: many layers in one function, spelled out op by op."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from ir_text import Function, Value
from workloads import Workload, like


def plus(f: Function, x: Value, bias: Value) -> Value:
    return f.op("add", x, f.stretch(bias, x.shape))


def layer_norm(f: Function, x: Value) -> Value:
    def mean(y: Value) -> Value:
        return f.op("reduce_mean", y, attrs="axes = [1]", shape=(x.shape[0], 1))

    centred = f.op("sub", x, f.stretch(mean(x), x.shape))
    variance = mean(f.op("mul", centred, centred))
    scale = f.op("rsqrt", f.op("add", variance, f.splat(1e-5, variance)))
    return f.op("mul", centred, f.stretch(scale, x.shape))


def gelu(f: Function, x: Value) -> Value:
    gate = f.op("add", f.op("erf", f.op("mul", x, f.splat(0.5**0.5, x))), f.splat(1, x))
    return f.op("mul", f.op("mul", x, f.splat(0.5, x)), gate)


def transformer(layers: int = 12, b: int = 16, s: int = 512, h: int = 12, d: int = 64, t: str = "f16") -> Workload:
    f, width = Function("transformer"), h * d
    x = f.arg((b * s, width), t)

    def linear(x: Value, n: int) -> Value:
        return plus(f, f.dot(x, f.arg((x.shape[1], n), t)), f.arg((n,), t))

    for _ in range(layers):
        y = layer_norm(f, x)
        q, k, v = (f.transpose(f.reshape(linear(y, width), b, s, h, d), 0, 2, 1, 3) for _ in range(3))
        scores = f.dot(q, f.transpose(k, 0, 1, 3, 2))
        weights = f.op("softmax", f.op("mul", scores, f.splat(d**-0.5, scores)), attrs="axis = 3")
        x = f.op("add", x, linear(f.reshape(f.transpose(f.dot(weights, v), 0, 2, 1, 3), b * s, width), width))
        x = f.op("add", x, linear(gelu(f, linear(layer_norm(f, x), 4 * width)), width))

    def torch_fn(x: Tensor, *parameters: Tensor) -> Tensor:
        pairs = zip(parameters[::2], parameters[1::2], strict=True)

        def linear(x: Tensor) -> Tensor:
            weight, bias = next(pairs)
            return torch.addmm(bias, x, weight)

        for _ in range(layers):
            y = F.layer_norm(x, (width,))
            q, k, v = (linear(y).view(b, s, h, d).transpose(1, 2) for _ in range(3))
            x = x + linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(b * s, width))
            x = x + linear(F.gelu(linear(F.layer_norm(x, (width,)))))
        return x

    return Workload(
        f.text(x),
        lambda: (like(f.args[0]), *(like(w, w.shape[0] ** -0.5) for w in f.args[1:])),
        torch_fn,
        0,
        layers * b * s * width * (24 * width + 4 * s),
    )


def residual_network(blocks: int = 4, n: int = 64, c: int = 64, hw: int = 56, t: str = "f16") -> Workload:
    """Two stages of `blocks`, the second with half the side and twice the channels."""
    f = Function("residual_network")
    x, flops = f.arg((n, c, hw, hw), t), 0

    def convolution(x: Value, step: int = 1) -> Value:
        nonlocal flops
        y = f.convolution(x, f.arg((x.shape[1] * step, x.shape[1], 3, 3), t), stride=step, padding=1)
        flops += 18 * n * x.shape[1] * y.shape[1] * y.shape[2] ** 2
        return plus(f, y, f.arg((y.shape[1], 1, 1), t))

    for i in range(2 * blocks):
        x = convolution(x, 2) if i == blocks else x
        x = f.op("relu", f.op("add", x, convolution(f.op("relu", convolution(x)))))

    def torch_fn(x: Tensor, *parameters: Tensor) -> Tensor:
        pairs = zip(parameters[::2], parameters[1::2], strict=True)

        def convolution(x: Tensor, step: int = 1) -> Tensor:
            weight, bias = next(pairs)
            return F.conv2d(x, weight, bias.flatten(), step, 1)

        for i in range(2 * blocks):
            x = convolution(x, 2) if i == blocks else x
            x = (x + convolution(convolution(x).relu_())).relu_()
        return x

    return Workload(
        f.text(x), lambda: (like(f.args[0]), *(like(w, (9 * c) ** -0.5) for w in f.args[1:])), torch_fn, 0, flops
    )


SMALL = {
    transformer: dict(layers=6, b=2, s=197, h=6, d=64, t="f32"),
    residual_network: dict(blocks=3, n=2, c=48, hw=50, t="f32"),
}
