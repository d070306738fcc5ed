"""Draws the ratios of the manual's table of figures. Run it as `./x python -m bench.chart`."""

import math
import re
from dataclasses import dataclass
from html import escape

from tools.server import ROOT

PAGE = ROOT / "docs" / "performance.md"
PICTURE = ROOT / "docs" / "images" / "ratios.svg"
WIDTH, TOP, ROW, PARITY, DOUBLING = 860, 56, 17, 470, 62
MET, MISSED, INK = "#0b7285", "#c2410c", "#1b2730"


@dataclass
class Bar:
    """Its ratios are turned so that more is better."""

    label: str
    ratio: float
    target: float


def bars_of(page: str) -> list[Bar]:
    """Of the rows that have a peer, and a bound as their target."""
    row = r"^\| (.+) \| .+ \| .+ \| .+ \((.+)\) \| ([\d.]+) \| ([\d.]+) or (more|less) \|$"
    bars = []
    for figure, peer, ratio, target, way in re.findall(row, page, re.MULTILINE):
        power = 1 if way == "more" else -1
        bars.append(Bar(f"{figure} ({peer})", float(ratio) ** power, float(target) ** power))
    return bars


def _x(ratio: float) -> int:
    return round(PARITY + DOUBLING * math.log2(ratio))


def _text(x: int, y: int, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(bars: list[Bar]) -> str:
    height = TOP + ROW * len(bars) + 8
    legend = "How many times better than the peer. A tick is the target, and orange misses it."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" fill="{INK}"'
        ' font-family="sans-serif" font-size="11">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        _text(WIDTH // 2, 20, "middle", legend),
    ]
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{_x(ratio)} {TOP - 6}V{height - 6}" stroke="#dde3e8"/>')
        parts.append(_text(_x(ratio), TOP - 12, "middle", f"{ratio}x"))
    for number, bar in enumerate(bars):
        y = TOP + ROW * number + ROW // 2
        colour = MET if bar.ratio >= bar.target else MISSED
        parts += [
            _text(_x(0.5) - 10, y + 4, "end", bar.label),
            f'<path d="M{PARITY} {y}H{_x(bar.ratio)}" stroke="{colour}" stroke-width="10"/>',
            f'<path d="M{_x(bar.target)} {y - 7}v14" stroke="{INK}" stroke-width="2"/>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    PICTURE.write_text(draw(bars_of(PAGE.read_text())))
