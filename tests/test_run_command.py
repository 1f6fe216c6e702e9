import sys
import time

import numpy as np
import pytest

import opgen
from checking import ROOT, one_op
from opgen.cli import progress
from opgen.execution.agreement import Tolerance, disagreement, verify
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Layout
from opgen.runtime.values import Type

DATA, INDICES = np.float32([5, 6, 7]), np.int64([2, -3])
GATHER = one_op("gather", [DATA, INDICES], (2,))


def test_the_example_verifies(command, target):
    status, out, _ = command("run", ROOT / "examples/embedding.mlir", "--target", target, "--verify")
    assert (status, out.splitlines()[-1]) == (0, f"embedding on {target} agrees with the reference")


def test_inputs_and_results_go_through_files(command, tmp_path):
    np.save("data.npy", DATA)
    np.save("indices.npy", INDICES)
    assert command("run", "--input", "data.npy", "--input", "indices.npy", "-o", "out.npz", text=GATHER)[0] == 0
    assert np.load("out.npz")["arr_0"].tolist() == [7, 5]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.int64([0, 3]), "in.mlir:1:1: error: 'migraphx.gather' op index 3 is out of range for length 3"),
        (np.int32([0, 1]), "argument 1 must have the dtype int64, not int32"),
        (b"not an array", "indices.npy: cannot be read as a .npy array"),
        (None, "indices.npy: No such file or directory"),
    ],
)
def test_bad_input_is_an_error_and_writes_nothing(command, tmp_path, second, message):
    np.save("data.npy", DATA)
    if second is not None:
        (tmp_path / "indices.npy").write_bytes(second) if isinstance(second, bytes) else np.save("indices.npy", second)
    status, _, err = command("run", "--input", "data.npy", "--input", "indices.npy", "-o", "out.npz", text=GATHER)
    assert (status, message in err, (tmp_path / "out.npz").exists()) == (1, True, False), err


def test_an_unknown_target_or_architecture(command):
    assert "did you mean 'cpu'?" in command("run", "--target", "cpuu", text=GATHER)[2]
    assert "unknown architecture 'sm_1'" in command("compile", "--arch", "sm_1", text=GATHER)[2]


def changed(values, at, new):
    values = values.copy()
    values[at] = new
    return values


ONES = np.ones(1000, np.float32)


@pytest.mark.parametrize(
    ("got", "tolerance", "message"),
    [
        (changed(ONES, 3, np.nextafter(ONES[0], 2)), Tolerance(), "1 of 1000 elements differ"),
        (ONES * 1.00003, Tolerance(2e-5), "the relative error is 3e-05"),
        (changed(ONES, 3, 1.0003), Tolerance(2e-5), "an element is off by more than"),
        (changed(ONES, 3, np.nan), Tolerance(2e-2), "not finite"),
        (changed(ONES, [1, 2, 3], 2), Tolerance(2e-5, "last"), "the relative error"),
        (changed(ONES, 1, 3), Tolerance(2e-5, "last"), "the relative error"),
        (changed(ONES, [1, 2], 2), Tolerance(2e-5, "last"), None),
        (ONES * 1.00001, Tolerance(2e-5), None),
    ],
)
def test_the_comparison(got, tolerance, message):
    found = disagreement(Layout("result 0", (1000,), Type("f32"), (1,)), got, ONES, tolerance)
    assert found is None if message is None else message in found


def test_verify_sees_a_written_gap_and_holds_data_movement_to_exactness():
    reference = opgen.compile(GATHER.replace("<2xf32, 1>", "<2xf32, 2>"), "reference")

    class Careless(Kernel):
        def run(self, arguments, results):
            np.lib.stride_tricks.as_strided(results[0], (3,), (4,))[:] = [7.000001, 0, 5]

    _, faults = verify(Careless(reference.signature), reference, [DATA, INDICES])
    assert ["differ" in faults[0], "gaps" in faults[1]] == [True, True]


def test_slow_work_shows_on_a_terminal_and_leaves_no_trace(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    for is_terminal, expected in ((False, ""), (True, "\rthinking... 0 s\r\x1b[K")):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress.working("thinking"):
            time.sleep(0.1)
        assert capsys.readouterr().err == expected
