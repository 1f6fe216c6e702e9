"""Lays temporaries out in one block of memory. Emitted GPU modules hold a copy of this."""

from collections.abc import Iterable, Mapping, Sequence


def scratch_offsets(steps: Sequence[Iterable[str]], sizes: Mapping[str, int], alignment: int) -> dict[str, int]:
    """`steps` gives the names that each uses. A temporary takes the first gap among those that are still needed."""
    last = {name: i for i, names in enumerate(steps) for name in names}
    offsets: dict[str, int] = {}
    live: list[tuple[int, int, int]] = []
    for i, names in enumerate(steps):
        live = [place for place in live if place[2] >= i]
        for name in names:
            if name in sizes and name not in offsets:
                start, size = 0, -(-sizes[name] // alignment) * alignment
                for first, end, _ in sorted(live):
                    start = max(start, end) if first < start + size else start
                live.append((start, start + size, last[name]))
                offsets[name] = start
    return offsets
