"""Draws the ratios of a run as bars, on a logarithmic scale."""

from math import ceil, floor, log2
from statistics import geometric_mean

WIDTH, ROW_HEIGHT, TOP = 680, 18, 48
# The scale lies between the names and the room for the largest figure.
LEFT, RIGHT = 145, 635
FASTER, SLOWER, MEAN = "#2f7d5b", "#b5533c", "#1f3f66"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y}" text-anchor="{anchor}">{words}</text>'


def svg(ratios: dict[str, float]) -> str:
    least, most = floor(log2(min(0.5, *ratios.values()))), ceil(log2(max(4, *ratios.values())))

    def position(ratio: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (log2(ratio) - least) / (most - least), 1)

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
    for tick in (2.0**power for power in range(least, most + 1)):
        line = f'<path d="M{position(tick)} {TOP - 4}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>'
        parts += [line, text(position(tick), TOP - 8, f"{tick:g}x", "middle")]
    for index, (name, ratio, colour) in enumerate(bars):
        y, (left, right) = TOP + ROW_HEIGHT * index, sorted([position(1), position(ratio)])
        bar = f'<path d="M{left} {y + 2}H{right}v13H{left}z" fill="{colour}"/>'
        parts += [text(10, y + 13, name), bar, text(right + 5, y + 13, f"{ratio:.2f}")]
    return "\n".join([*parts, "</svg>\n"])
