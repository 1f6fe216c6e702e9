"""The calling convention of opgen.compile and of emitted modules."""

import runpy
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import opgen
from checking import ROOT
from ir_text import Function

X = np.arange(6, dtype=np.float32).reshape(2, 3)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def negation(strides=None, result=None, element="f32", name="f"):
    f = Function(name)
    return f.text(f.op("neg", f.arg((2, 3), element, strides), strides=result))


@pytest.fixture
def emitted(command):
    def load(text):
        assert command("compile", "--target", "gpu", "-o", "kernel.py", text=text)[0] == 0
        return runpy.run_path("kernel.py")

    return load


def test_numpy_gives_numpy_and_torch_gives_torch_with_the_declared_strides(target):
    kernel = opgen.compile(negation(result=(1, 4)), target)
    assert (kernel(X).tolist(), kernel(X).strides) == ((-X).tolist(), (4, 16))
    result = kernel(torch.from_numpy(X).to(DEVICE))
    assert (result.tolist(), result.stride(), result.device.type) == ((-X).tolist(), (1, 4), DEVICE)


def test_bf16_in_both_libraries(target):
    kernel = opgen.compile(negation(element="bf16"), target)
    assert kernel(X.astype(ml_dtypes.bfloat16)).dtype == ml_dtypes.bfloat16
    assert torch.equal(kernel(torch.from_numpy(X).bfloat16()), torch.from_numpy(-X).bfloat16())


@pytest.mark.parametrize("view", [X[::-1, ::-1], np.asfortranarray(X), np.broadcast_to(X[0], (2, 3))])
def test_an_array_in_another_layout_is_copied(target, view):
    assert opgen.compile(negation(), target)(view).tolist() == (-view).tolist()


def test_values_that_a_broadcast_layout_cannot_hold_are_refused(target):
    kernel = opgen.compile(negation(strides=(0, 1)), target)
    assert kernel(X[[1, 1]]).tolist() == (-X[[1, 1]]).tolist()
    with pytest.raises(ValueError, match=r"argument 0 has the strides \(0, 1\)"):
        kernel(X)


def test_out_may_be_an_argument(target):
    f = Function("f")
    kernel = opgen.compile(f.text(f.op("neg", f.transpose(f.arg((40, 40), "f32"), 1, 0))), target)
    x = np.arange(1600, dtype=np.float32).reshape(40, 40)
    expected = -x.T.copy()
    assert kernel(x, out=x) is x
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("arguments", "out", "error", "message"),
    [
        ([X.T], None, ValueError, r"argument 0 must have the shape \(2, 3\), not \(3, 2\)"),
        ([X.astype(np.float64)], None, TypeError, "argument 0 must have the dtype float32, not float64"),
        ([X.tolist()], None, TypeError, "argument 0 must be a NumPy array or a torch tensor, not list"),
        ([X, X], None, TypeError, "f takes 1 arguments, not 2"),
        ([X], np.asfortranarray(X), ValueError, r"`out` for result 0 must be aligned with the strides \(3, 1\)"),
        ([X], np.broadcast_to(X, (2, 3)), ValueError, "`out` for result 0 is read-only"),
        ([X], [X, X], ValueError, "`out` must hold 1 arrays"),
    ],
)
def test_a_wrong_array_is_named(target, arguments, out, error, message):
    with pytest.raises(error, match=message):
        opgen.compile(negation(), target)(*arguments, out=out)


def test_four_bit_data_comes_packed_or_not(target):
    f = Function("f")
    kernel = opgen.compile(f.text(f.convert(f.arg((2, 2), "f4E2M1FN", (1, 2)), "f32")), target)
    expected = [[0.5, 6], [-1, 3]]
    assert kernel(np.uint8([[0xA1, 0x57]])).tolist() == expected
    assert kernel(np.array(expected, ml_dtypes.float4_e2m1fn)).tolist() == expected


def test_several_functions_and_results(target):
    text = (
        negation()
        + "func.func @g(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) { return %x, %x : tensor<2xf32>, tensor<2xf32> }"
    )
    assert [x.tolist() for x in opgen.compile(text, target, function="g")(X[0, :2])] == [[0, 1], [0, 1]]
    with pytest.raises(opgen.Error, match="choose one of f, g"):
        opgen.compile(text, target)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (negation().replace("2x3x", "?x3x"), "only static lengths and strides compile"),
        (negation(result=(0, 1)), r"the strides \[0, 1\] of result 0 overlap"),
        (negation(result=(2, 1)), r"the strides \[2, 1\] of result 0 overlap"),
        (negation(element="i7"), "not an array of a supported element type"),
    ],
)
def test_a_function_that_cannot_run_is_refused_at_its_place(target, text, message):
    with pytest.raises(opgen.Error, match=rf"<text>:\d:\d+: error: .*{message}"):
        opgen.compile(text, target)


def test_sources_may_be_paths_and_modules_and_kernels_may_be_shared_by_threads():
    module = opgen.parse(negation())
    kernels = [opgen.compile(module), opgen.compile(module.ir)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: kernels[i % 2](X * i).tolist(), range(40)))
    assert results == [(-X * i).tolist() for i in range(40)]
    assert opgen.compile(ROOT / "examples/embedding.mlir").signature.name == "embedding"


def test_an_emitted_module_needs_only_torch_and_triton(command):
    _, source, _ = command("compile", "--target", "gpu", ROOT / "examples/embedding.mlir")
    imported = {line.split()[1].split(".")[0] for line in source.splitlines() if line.startswith(("import ", "from "))}
    assert imported <= {"torch", "triton", "collections", "typing", "base64"}


def test_an_emitted_function_takes_any_layout_and_misaligned_views(emitted):
    f = emitted(negation())["f"]
    x, memory = torch.arange(7.0, device=DEVICE)[1:].view(2, 3), torch.zeros(8, device=DEVICE)
    assert f(x.T.contiguous().T).tolist() == (-x).tolist()
    f(x, out=memory[1:7].view(2, 3))
    assert memory.tolist() == [0, -1, -2, -3, -4, -5, -6, 0]
    assert f(x, out=x).tolist() == memory[1:7].view(2, 3).tolist()
    with pytest.raises(ValueError, match="`out` for result 0 must have the strides"):
        f(x, out=x.T.contiguous().T)
    with pytest.raises(TypeError, match="argument 0 must have the dtype"):
        f(x.half())


def test_a_negated_view_is_read_as_its_values_and_never_written(emitted, target):
    text = negation(strides=(6, 2), result=(6, 2))
    for f, device in ((opgen.compile(text, target), "cpu"), (emitted(text)["f"], DEVICE)):
        x = torch.from_numpy(X * 1j).to(device)
        assert (f(x.imag).tolist(), f(x.conj().imag).tolist()) == ((-X).tolist(), X.tolist())
        with pytest.raises(ValueError, match="`out` for result 0 is a negated view"):
            f(x.imag, out=x.clone().conj().imag)
        with pytest.raises(TypeError, match="argument 0 must have the dtype"):
            f(x.conj())


def test_an_emitted_function_refuses_a_tensor_without_memory(emitted):
    """Such as a distributed or a fake tensor, whose address is 0."""
    f, x = emitted(negation())["f"], torch.ones(2, 3, device=DEVICE)
    f(x)
    (freed := x.clone()).untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="argument 0 is a Tensor with no memory of its own"):
        f(freed)
    with pytest.raises(ValueError, match="`out` for result 0 is a Tensor with no memory of its own"):
        f(x, out=freed)


@pytest.mark.parametrize(
    ("name", "key"), [("torch", "torch_"), ("class", "class"), ('"a\\22); import os #"', 'a"); import os #')]
)
def test_a_function_name_stays_a_name(emitted, name, key):
    assert emitted(negation(name=name))[key](torch.ones(2, 3, device=DEVICE)).sum() == -6
