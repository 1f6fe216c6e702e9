"""Draws docs/speed.svg from the first table of GPU times in docs/performance.md: python chart.py"""

from __future__ import annotations

import math
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, OCTAVE, ROW, TOP, WIDTH = 230, 72, 22, 64, 840
"""In pixels. Bars start from LEFT, where opgen and the peer are level, and each OCTAVE doubles the ratio."""


def measured(page: str) -> tuple[str, dict[str, tuple[float, float]]]:
    """The peer's name, and its time and opgen's for each workload."""
    table = re.search(r"^## GPU$.*?^\| workload \| ([^|]+) \| opgen \|\n(.*?)\n\n", page, re.M | re.S)
    if not table:
        raise SystemExit("error: performance.md has no table of `| workload | PEER | opgen |` under `## GPU`")
    rows = re.findall(r"^\| (\w+) \| ([\d.]+)[^|]* \| ([\d.]+) \|$", table[2], re.M)
    return table[1], {name: (float(peer), float(own)) for name, peer, own in rows}


def drawn(page: str) -> str:
    peer, times = measured(page)
    ratios = sorted(((theirs / ours, name) for name, (theirs, ours) in times.items()), reverse=True)
    bottom, title = TOP + ROW * len(ratios), f"opgen's speed on an H100, as a multiple of {peer}'s"
    parts = [f'<text x="16" y="28" font-size="16" font-weight="bold">{title}</text>']
    for octave in range(math.ceil(math.log2(ratios[0][0])) + 1):
        x = LEFT + octave * OCTAVE
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#d8dee4" if octave else "#57606a"}"/>')
        parts.append(f'<text x="{x}" y="{TOP - 10}" text-anchor="middle" fill="#57606a">{2**octave}x</text>')
    for i, (ratio, name) in enumerate(ratios):
        y, length = TOP + i * ROW, round(math.log2(ratio) * OCTAVE)
        parts += [
            f'<text x="16" y="{y + 13}">{name}</text>',
            f'<path d="M{LEFT} {y + 1}h{length}v16h{-length}z" fill="{"#0969da" if ratio >= 1 else "#bc4c00"}"/>',
            f'<text x="{LEFT + max(length, 0) + 6}" y="{y + 13}">{ratio:.{1 if ratio >= 2 else 2}f}x '
            f'<tspan fill="#57606a">{times[name][1]:g} us against {times[name][0]:g}</tspan></text>',
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" font-family="sans-serif" '
        f'font-size="13" fill="#1f2328">\n<title>{title}</title>\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(drawn((DOCS / "performance.md").read_text()))
