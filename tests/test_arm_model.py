"""The gather family and the MX casts against Arm's reference model, which `pip install tosa-tools` provides."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import opgen
from opgen.execution.arrays import bits
from test_tosa import FORMATS, awkward_blocks, blocks, function, random_codes

pytestmark = pytest.mark.skipif(not shutil.which("tosa_reference_model"), reason="tosa-tools is not on PATH")
SAVED_AS_THEY_ARE = ("float8_e8m0fnu", "float8_e4m3fn", "float32", "int32", "int64")


def packed(array):
    """The model packs small floats end to end, the first in the lowest bits."""
    if array.dtype.name in SAVED_AS_THEY_ARE:
        return array
    width = 8 if array.dtype == np.int8 else ml_dtypes.finfo(array.dtype).bits
    return np.packbits(np.unpackbits(bits(array).reshape(-1, 1), 1, width, "little"), bitorder="little")


def unpacked(saved, like):
    if like.dtype.name in SAVED_AS_THEY_ARE:
        return saved.view(like.dtype).reshape(like.shape)
    width = 8 if like.dtype == np.int8 else ml_dtypes.finfo(like.dtype).bits
    rows = np.unpackbits(saved.view(np.uint8), bitorder="little").reshape(-1, width)
    return np.packbits(rows, 1, "little").view(like.dtype).reshape(like.shape)


def agrees(folder, text, arguments):
    """`arguments` has a pair of arrays for each block-scaled tensor."""
    module = opgen.parse(text)
    (folder / "f.mlir").write_text(module.text(generic=True))
    subprocess.run(["tosa-translate", "--serialize", "f.mlir", "-o", "f.tosa"], cwd=folder, check=True)
    groups = [argument if isinstance(argument, tuple) else (argument,) for argument in arguments]
    for i, group in enumerate(groups):
        for suffix, array in zip(("", "_scale"), group, strict=False):
            np.save(folder / f"i{i}{suffix}.npy", packed(array))
    types = module.ir.body.operations[0].attributes["function_type"].value.results
    options = ["--tosa_file", "f.tosa", "--flatbuffer_dir", ".", "--output_dir", "."]
    for side, word, count in (("i", "Input", len(groups)), ("o", "Output", len(types))):
        options += [f"--{side}fm_name", ",".join(f"Tosa{word}_{i}" for i in range(count))]
        options += [f"--{side}fm_file", ",".join(f"{side}{i}.npy" for i in range(count))]
    subprocess.run(["tosa_reference_model", *options], cwd=folder, check=True, stdin=subprocess.DEVNULL)
    files = [f"o{i}{end}.npy" for i, t in enumerate(types) for end in ("", "_scale")[: 1 + ("block_scaled" in str(t))]]
    ours = opgen.compile(text, "reference")(*(array for group in groups for array in group))
    for file, got in zip(files, ours if isinstance(ours, tuple) else [ours], strict=True):
        expected = unpacked(read_raw(folder / file), got)
        np.testing.assert_array_equal(got.astype(np.float64), expected.astype(np.float64), err_msg=file)


def read_raw(path):
    """NumPy does not know the model's names for small floats."""
    data = path.read_bytes()
    return np.frombuffer(data[10 + int.from_bytes(data[8:10], "little") :], np.uint8)


@pytest.mark.parametrize("element", FORMATS)
def test_casts_from_and_to_blocks(tmp_path, element):
    x = awkward_blocks(element)
    plain, scaled = f"tensor<{len(x)}x32xf32>", blocks(f"{len(x)}x32", element)
    agrees(tmp_path, function("cast", [plain], [scaled]), [x])
    agrees(tmp_path, function("cast", [scaled], [plain]), [random_codes(x.shape, element)])


@pytest.mark.parametrize("element", FORMATS)
def test_the_gather_family(tmp_path, element):
    table, index = random_codes((2, 150, 64), element), ("i32", "i64")[FORMATS.index(element) % 2]
    ids = np.random.default_rng(0).permutation(147)[:100].reshape(2, 50).astype(f"int{index[1:]}")
    whole, where = blocks("2x150x64", element), f"tensor<2x50x{index}>"
    agrees(tmp_path, function("row_gather", [whole, where], [blocks("2x150x64", element)], runs=3), [table, ids])
    agrees(tmp_path, function("gather", [whole, where], [blocks("2x50x64", element)]), [table, ids])
    rows = random_codes((2, 50, 64), element, seed=1)
    agrees(tmp_path, function("scatter", [whole, where, blocks("2x50x64", element)], [whole]), [table, ids, rows])
    apart = [f"tensor<2x150x64x{element}>", "tensor<2x150x2xf8E8M0FNU>"]
    agrees(tmp_path, function("row_gather_block_scaled", [*apart, where], apart, runs=3), [*table, ids])
