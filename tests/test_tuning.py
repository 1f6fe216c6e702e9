"""The choice among candidate kernels, with a clock of the test's own, and the memory between kernels."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

import models
import opgen
import workloads
from candidates import faults_of_each_candidate
from ir_text import Function
from opgen_lowerings.gpu import steps, target
from opgen_lowerings.gpu.kernels import gemm

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def everything_has_candidates(monkeypatch, tmp_path):
    device, chip = target.device_and_architecture()
    monkeypatch.setattr(target, "device_and_architecture", lambda: (device, chip._replace(is_real=True)))
    monkeypatch.setattr(steps, "BYTES_WORTH_TIMING", 0)
    monkeypatch.setattr(gemm, "LEAST_WORK_FOR_TMA", 0)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


class Tuned:
    """A negation with gaps in its result. The clock says that the candidates take `seconds`, or raises one of them."""

    def __init__(self, *seconds, rows=8):
        f = Function("f")
        kernel = opgen.compile(f.text(f.op("neg", f.arg((rows, 64), "f32"), strides=(128, 1))), "gpu")
        self.names, self.inner, self.seconds, self.timed = kernel.names, kernel.inner, seconds, []
        self.candidates = [launcher for [launcher] in self.inner.steps[0].candidates]
        self.names.update(TUNES=True, device_seconds=self.clock)
        self.x, self.memory = torch.randn(rows, 64, device=DEVICE), torch.zeros(rows, 128, device=DEVICE)

    def clock(self, call):
        call()
        assert not self.memory.any()
        self.timed.append(i := self.candidates.index(call.func.__self__.launchers[0][0]))
        if isinstance(seconds := (*self.seconds, 9, 9, 9, 9, 9)[i], Exception):
            raise seconds
        return seconds

    def call(self):
        """Returns the candidate that later calls will run, if that is settled."""
        self.inner.call([self.x], self.memory[:, :64])
        assert torch.equal(self.memory, torch.cat([-self.x, torch.zeros_like(self.x)], 1))
        self.memory.zero_()
        return next((self.candidates.index(x.launchers[0][0]) for x in self.inner.schedules.values()), None)


def test_the_fastest_candidate_is_kept_for_later_calls_and_processes():
    first, later = Tuned(3, 2, 1), Tuned(1, 2, 3)
    assert first.call() == first.call() == later.call() == 2
    assert (sorted(first.timed), later.timed) == (sorted([*range(len(first.candidates))] * 2), [])
    assert Tuned(1, 2, 3, rows=9).call() == 0


def test_the_heuristic_wins_within_the_noise_and_against_a_candidate_that_fails():
    assert Tuned(1, 0.99, RuntimeError("does not compile")).call() == 0


@pytest.mark.parametrize("damage", [b"", b'{"choice": 1', b"\xff\x00", b"[1]", b'{"choice": 77}', b'{"choice": -1}'])
def test_a_damaged_cache_is_made_again(tmp_path, damage):
    Tuned(2, 1).call()
    [file] = tmp_path.glob("*/tiles.json")
    file.write_bytes(damage)
    assert Tuned(3, 2, 1).call() == json.loads(file.read_text())["choice"] == 2


def test_a_reader_never_sees_half_of_what_another_writes(tmp_path):
    tuned, device = Tuned(2, 1), torch.empty(0, device=DEVICE).device
    tuned.call()
    [choice] = tuned.inner.steps
    tuned.names["device_seconds"] = lambda _: 1
    memory = tuned.inner.trial_memory(device, [tuned.x])
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(choice.timed, device, memory) for _ in range(20)]
        while not all(writer.done() for writer in writers):
            assert choice.remembered(device)
    assert [writer.exception() for writer in writers] == [None] * 20


def test_nothing_is_timed_within_a_capture_and_a_later_call_tunes():
    tuned = Tuned(2, 1)
    tuned.names["is_capturing"] = lambda _: True
    assert (tuned.call(), tuned.timed) == (None, [])
    tuned.names["is_capturing"] = lambda _: False
    assert tuned.call() == 1


@pytest.mark.parametrize("setting", [{"TUNES": False}, {"PATIENCE": -1}])
def test_without_time_to_tune_the_heuristic_runs_and_is_not_remembered(setting):
    tuned = Tuned(2, 1)
    tuned.names.update(setting)
    assert (tuned.call(), tuned.timed, Tuned(2, 1).call()) == (0, [], 1)


@pytest.mark.parametrize("collects", [True, False])
def test_no_garbage_is_collected_while_threads_compile(collects, monkeypatch, request):
    tuned, seen = Tuned(2, 1), set()
    dispatch = tuned.names["Launcher"].dispatch

    def watched(*arguments, only_compile=False):
        seen.add((only_compile, gc.isenabled()))
        return dispatch(*arguments, only_compile)

    monkeypatch.setattr(tuned.names["Launcher"], "dispatch", watched)
    request.addfinalizer(gc.enable if gc.isenabled() else gc.disable)
    (gc.enable if collects else gc.disable)()
    assert (tuned.call(), seen) == (1, {(True, False), (False, collects)})


def test_without_memory_to_tune_the_heuristic_runs():
    assert Tuned(torch.OutOfMemoryError(), 1).call() == 0


@pytest.mark.parametrize(
    "work",
    [
        workloads.gather_rmsnorm(rows=9, width=300, count=3),
        workloads.gather_dot(rows=90, k=72, count=130, n=24),
        workloads.dot_bias_relu(m=70, n=24, k=80, t="f32"),
        workloads.attention_causal(b=1, h=1, s=136, d=16),
        workloads.attention_causal(b=1, h=1, s=70, d=16, t="f32"),
        models.residual_network(blocks=2, n=1, c=16, hw=8),
    ],
    ids=lambda work: work.mlir[11:].partition("(")[0],
)
def test_every_candidate_agrees_with_the_reference(work):
    found = faults_of_each_candidate(work.mlir)
    assert len(found) > 1
    assert not any(found)


@pytest.mark.parametrize("patience", [1e9, 0.5])
def test_a_step_that_repeats_is_timed_once(patience):
    f = Function("f")
    kernel = opgen.compile(f.text(*(f.dot(f.arg((64, 64), "f32"), f.arg((64, 64), "f32")) for _ in range(2))), "gpu")
    seconds = []

    def clock(_):
        seconds.append(1 if len(seconds) == 1 else 2)
        return seconds[-1]

    kernel.names.update(TUNES=True, PATIENCE=patience, device_seconds=clock)
    kernel.names["time"] = SimpleNamespace(monotonic=lambda: len(seconds))
    (a, b), unit = torch.randint(9, (2, 64, 64), device=DEVICE).float(), torch.eye(64, device=DEVICE)
    assert torch.equal(torch.stack(kernel(a, unit, b, unit)), torch.stack([a, b]))
    [schedule], steps = kernel.inner.schedules.values(), kernel.inner.steps
    assert [launcher for launcher, _ in schedule.launchers] == [step.candidates[1][0] for step in steps]
    assert (len(steps), len(seconds)) == (2, 2 * len(steps[0].candidates))


def test_a_long_run_of_kernels_takes_two_temporaries_worth_of_memory():
    f = Function("f")
    x, weights = f.arg((8, 8), "f32"), f.arg((8, 8), "f32")
    for _ in range(4):
        x = f.dot(f.op("add", f.dot(x, weights), x), weights)
    kernel = opgen.compile(f.text(x), "gpu")
    kernel.names["TUNES"] = False
    assert kernel(*[torch.eye(8, device=DEVICE)] * 2).tolist() == (16 * torch.eye(8)).tolist()
    [schedule] = kernel.inner.schedules.values()
    assert (len(schedule.temporaries), schedule.scratch) == (3, 2 * 8 * 8 * 4)
