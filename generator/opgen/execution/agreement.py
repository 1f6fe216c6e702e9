"""Whether a target's results agree with the reference's: what `opgen run --verify` decides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from opgen.execution.arrays import bits
from opgen.execution.kernel import Kernel
from opgen.execution.layout import Array, Layout

POISON = 0xA5
OFF_BY_A_STEP = 0.002


class Tolerance(NamedTuple):
    relative: float = 0.0
    """For the 2-norm of the error. With 0, values must be equal."""
    step: Literal["none", "last", "earlier"] = "none"
    """Whether a rounding step leads to the result. Only the size of a last step is known."""


class Reference(Protocol):
    """What the `reference` target's kernels offer beyond being called."""

    tolerances: Sequence[Tolerance]
    """One for each result, known once the kernel has run."""

    def sample_arguments(self, seed: int) -> list[Array]: ...


def run_poisoned(kernel: Kernel, arguments: Sequence[Array]) -> tuple[list[Array], list[str]]:
    """Run into memory that is filled with a pattern. Returns the results, and a fault for each written gap."""
    layouts = kernel.signature.results
    memories = [np.full(layout.span * layout.dtype.itemsize, POISON, np.uint8) for layout in layouts]
    results = [layout.view(memory) for layout, memory in zip(layouts, memories, strict=True)]
    kernel(*arguments, out=results)
    faults = []
    for layout, memory in zip(layouts, memories, strict=True):
        gaps = memory.copy()
        bits(layout.view(gaps))[...] = int.from_bytes(bytes([POISON]) * layout.dtype.itemsize)
        if written := np.count_nonzero(gaps != POISON):
            faults.append(f"{layout.name}: {written} bytes were written in the gaps between its elements")
    return results, faults


def disagreement(layout: Layout, got: Array, expected: Array, tolerance: Tolerance) -> str | None:
    """What is wrong with `got`, if anything."""

    def example(wrong: Array, what: str) -> str:
        at = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        return f"{layout.name}: {what}; at {list(at)} it is {got[at]}, and the reference {expected[at]}"

    with np.errstate(all="ignore"):
        ours, theirs = got.astype(np.float64), expected.astype(np.float64)
        differs = np.asarray(
            (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs)) if layout.element.is_float else got != expected
        )
        finite = np.isfinite(ours) & np.isfinite(theirs)
        error = np.where(differs, np.where(finite, np.abs(ours - theirs), np.inf), 0.0)
    if not differs.any():
        return None
    magnitudes = np.where(np.isfinite(theirs), np.abs(theirs), 0.0)
    if tolerance.step != "none" and (allowed := int(OFF_BY_A_STEP * error.size)):
        excusable = (
            error if tolerance.step == "earlier" else np.where(one_step(layout, got, expected, error), error, 0.0)
        )
        worst = np.argpartition(excusable, -allowed, axis=None)[-allowed:]
        worst = worst[excusable.flat[worst] > 0]
        error.flat[worst], differs.flat[worst] = 0.0, False
    if np.isinf(error).any():
        return example(np.isinf(error), "values that are not finite are in other places")
    if not (tolerance.relative and layout.element.is_float):
        return (
            example(differs, f"{np.count_nonzero(differs)} of {differs.size} elements differ")
            if differs.any()
            else None
        )
    largest = float(magnitudes.max()) or np.finfo(np.float64).tiny
    with np.errstate(all="ignore"):
        relative = float(np.linalg.norm(error / largest) / np.linalg.norm(magnitudes / largest)) if error.any() else 0.0
    if relative > tolerance.relative:
        return example(error, f"the relative error is {relative:.2g}, above {tolerance.relative:g}")
    if error.max() > 10 * tolerance.relative * largest:
        return example(error, f"an element is off by more than {10 * tolerance.relative:g} of the largest")
    return None


def one_step(layout: Layout, got: Array, expected: Array, error: Array) -> Array:
    if layout.element.is_float and layout.element.width <= 8:
        neighbours: Array = np.abs(bits(got).astype(np.int16) - bits(expected)) <= 1
        return neighbours
    return error <= 1


def verify(kernel: Kernel, reference: Kernel, arguments: Sequence[Array]) -> tuple[list[Array], list[str]]:
    """The kernel's results, and all that is wrong with them."""
    expected, _ = run_poisoned(reference, arguments)
    results, faults = run_poisoned(kernel, arguments)
    judge: Reference = reference  # type: ignore[assignment]
    found = map(disagreement, kernel.signature.results, results, expected, judge.tolerances)
    return results, [*filter(None, found), *faults]
