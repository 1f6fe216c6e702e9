"""Turns each kernel of a plan into a step: the Triton kernels that do it, and other candidates for a GPU to time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from types import ModuleType
from typing import Any, NamedTuple

from opgen_lowerings.fusion.expr import Buffer
from opgen_lowerings.fusion.index import ceil_div
from opgen_lowerings.fusion.kernels import Kernel, Plan
from opgen_lowerings.fusion.repeats import Repeats
from opgen_lowerings.fusion.work import work
from opgen_lowerings.gpu.architectures import Architecture
from opgen_lowerings.gpu.body import Body
from opgen_lowerings.gpu.kernels import attention, check, gemm, pointwise, reduction, scatter
from opgen_lowerings.gpu.operands import with_cheap_operands
from opgen_lowerings.gpu.splitting import splits, written_out
from opgen_lowerings.gpu.tiling import power_above

KINDS: dict[str, ModuleType] = {
    "map": pointwise,
    "reduce": reduction,
    "scatter": scatter,
    "gemm": gemm,
    "attention": attention,
    "chain": attention,
}
Retile = Callable[[Kernel, Any], Any]
"""Given a kernel and the tiles that were chosen for it, the tiles to use. Tests and tuning runs supply one."""
BYTES_WORTH_TIMING, OPERATIONS_WORTH_TIMING = 1 << 23, 1 << 29
"""With less work than either, a kernel takes little longer than its launch."""
OPERATIONS_A_BYTE = 200
"""Past this, a kernel waits for the matrix unit and not for memory."""
MOST_CANDIDATES = 6


class Launch(NamedTuple):
    kernel: Kernel
    body: Body


Candidate = list[Launch]
Draft = list[tuple[Kernel, Any]]
"""Prepared kernels with their tiles."""


class Step(NamedTuple):
    candidates: list[Candidate]
    own: Mapping[str, Buffer]
    """The candidates may have been written for an earlier step. These take the place of its buffers, by name."""


def for_interpreter(kernel: Kernel, tiles: Any) -> Any:
    """It takes as long over a small tile as over a large one, so a product of many steps gets tiles too large for
    any GPU."""
    extents = {name: kernel.extent(name) for name in ("m", "n", "k", "keys") if name in tiles._fields}
    if extents and kernel.extent("batch") * prod(ceil_div(n, getattr(tiles, x)) for x, n in extents.items()) > 128:
        blocks = {name: max(32, min(512, power_above(n))) for name, n in extents.items()}
        return type(tiles)(**blocks, warps=8, stages=1, tma=False)
    return tiles


def drafted(kernels: Sequence[Kernel], architecture: Architecture) -> Draft:
    prepared = [KINDS[kernel.kind].prepare(kernel) for kernel in kernels]
    draft = [(kernel, KINDS[kernel.kind].choose(kernel, architecture)) for kernel in prepared]
    return draft if architecture.is_real else [(kernel, for_interpreter(kernel, tiles)) for kernel, tiles in draft]


def drafts(kernel: Kernel, architecture: Architecture) -> Iterator[Draft]:
    """The heuristic's; then with the work split otherwise; then with other tiles for the kernel that does most."""
    ways = (drafted(kernels, architecture) for kernels in splits(kernel, architecture))
    first, *rest = next(ways)
    yield [first, *rest]
    yield from ways
    for tiles in KINDS[kernel.kind].alternatives(*first, architecture):
        yield [(first[0], tiles), *rest]


def checks_alone(checks: Sequence[Kernel], architecture: Architecture) -> list[Launch]:
    """One kernel for them all, if there are any."""
    if not checks:
        return []
    largest = max(checks, key=lambda kernel: kernel.extent("rows"))
    body = Body(largest, architecture)
    body.summary, body.programs = "Checks indices.", ceil_div(largest.extent("rows"), 1024)
    for kernel in checks:
        check.emit(kernel, body)
    return [Launch(largest, body)]


def uses_warp_groups(kernel: Kernel, tiles: Any, architecture: Architecture) -> bool:
    """ptxas serialises such products in any kernel that makes a call, as an assertion does."""
    if not architecture.has_tma or "m" not in kernel.axes or tiles.m < 64:
        return False
    return tiles.in_parts or any(x.type != "f32" for name, x in kernel.operands.items() if name in ("a", "q", "v"))


def emitted(draft: Draft, checks: Sequence[Kernel], architecture: Architecture, spares_products: bool) -> Candidate:
    """The checks ride on the first kernel that may have them and has programs enough, or else go ahead."""
    launches, hosts = [Launch(kernel, Body(kernel, architecture)) for kernel, _ in draft], []
    for (kernel, body), (_, tiles) in zip(launches, draft, strict=True):
        KINDS[kernel.kind].emit(kernel, tiles, body)
        hosts += [] if spares_products and uses_warp_groups(kernel, tiles, architecture) else [body]
    alone = []
    for pending in checks:
        if host := next((x for x in hosts if pending.extent("rows") <= x.programs * check.LARGEST_SHARE), None):
            check.emit(pending, host)
        else:
            alone.append(pending)
    return [*checks_alone(alone, architecture), *launches]


def candidates(
    kernel: Kernel, checks: Sequence[Kernel], architecture: Architecture, retile: Retile | None
) -> list[Candidate]:
    """The heuristic's first. Sparing the products from checks costs a launch, so it is timed both ways."""
    amount, others = work(kernel), drafts(kernel, architecture)
    first = [(part, retile(part, tiles) if retile else tiles) for part, tiles in next(others)]
    is_long = architecture.is_real and (
        amount.bytes >= BYTES_WORTH_TIMING or amount.operations >= OPERATIONS_WORTH_TIMING
    )
    spares_products = is_long and amount.operations > OPERATIONS_A_BYTE * amount.bytes
    found = [(first, spares_products)]
    if is_long and not retile:
        if checks and uses_warp_groups(*first[0], architecture):
            found.append((first, not spares_products))
        for draft in others:
            if all(draft != known for known, _ in found):
                found.append((draft, True))
    return [emitted(draft, checks, architecture, spares) for draft, spares in found[:MOST_CANDIDATES]]


def steps_of(
    whole: Kernel, checks: Sequence[Kernel], architecture: Architecture, retile: Retile | None
) -> list[list[Candidate]]:
    parts = (written_out(whole) or with_cheap_operands(whole, architecture)) if whole.kind == "gemm" else [whole]
    return [candidates(kernel, () if i else checks, architecture, retile) for i, kernel in enumerate(parts)]


def steps(plan: Plan, architecture: Architecture, retile: Retile | None) -> Iterator[Step]:
    checks: list[Kernel] = []
    repeats = Repeats[list[list[Candidate]]]()
    for whole in plan.kernels:
        if whole.kind == "check":
            checks.append(whole)
            continue
        made, own = repeats.once([*checks, whole], partial(steps_of, whole, checks, architecture, retile))
        yield from (Step(found, own) for found in made)
        checks = []
    if checks:
        yield Step([checks_alone(checks, architecture)], {})
