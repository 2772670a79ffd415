"""Draws the ratios of a run as bars, on a logarithmic scale."""

from math import log2
from statistics import geometric_mean

WIDTH, ROW_HEIGHT, TOP = 680, 18, 48
# Where the ratio is 1, and how far a doubling is from there.
AXIS, DOUBLING = 250, 105
FASTER, SLOWER, MEAN = "#2f7d5b", "#b5533c", "#1f3f66"


def position(ratio: float) -> float:
    return round(AXIS + DOUBLING * log2(ratio), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y}" text-anchor="{anchor}">{words}</text>'


def svg(ratios: dict[str, float]) -> str:
    bars = [(name, it, FASTER if it >= 1 else SLOWER) for name, it in ratios.items()]
    bars.sort(key=lambda bar: -bar[1])
    bars.append(("geometric mean", geometric_mean(ratios.values()), MEAN))
    bottom = TOP + ROW_HEIGHT * len(bars)
    size = f'width="{WIDTH}" height="{bottom + 10}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 18, "Time of the faster of Intel's OpenCL runtime and PoCL, over that of ptxrun"),
    ]
    for tick in [0.5, 1, 2, 4, 8]:
        line = f'<path d="M{position(tick)} {TOP - 4}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>'
        parts += [line, text(position(tick), TOP - 8, f"{tick}x", "middle")]
    for index, (name, ratio, colour) in enumerate(bars):
        y, (left, right) = TOP + ROW_HEIGHT * index, sorted([AXIS, position(ratio)])
        bar = f'<path d="M{left} {y + 2}H{right}v13H{left}z" fill="{colour}"/>'
        parts += [text(10, y + 13, name), bar, text(right + 5, y + 13, f"{ratio:.2f}")]
    return "\n".join([*parts, "</svg>\n"])
