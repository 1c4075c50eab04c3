"""Draw the results of run.py as an SVG: each peer's time as a multiple of dotms's."""

import argparse
import json
import math
from html import escape
from pathlib import Path

# Mid tones on no background, to read on light and dark pages. Shapes tell the peers apart without colour.
INK, ACCENT = "#747d88", "#2f81f7"
PEERS = {
    "official": ("MindSpore Lite", "#e5534b", "m0-5.5 5.5 5.5-5.5 5.5-5.5-5.5z"),
    "onnxruntime": ("onnxruntime", "#c68a12", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z"),
    "openvino": ("OpenVINO", "#986ee2", "m-4-4h8v8h-8z"),
    "litert": ("LiteRT", "#2da44e", "m0-5 5.5 9.5h-11z"),
}
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 250, 690, 84, 24
TICKS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4)


def text(x: float, y: float, content: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4.5}" text-anchor="{anchor}" {style}>{escape(content)}</text>'


def marker(x: float, y: float, peer: str) -> str:
    _, colour, outline = PEERS[peer]
    return f'<path d="M{x:.1f} {y}{outline}" fill="{colour}"/>'


def draw(times: dict[str, dict[str, float]], caption: str) -> str:
    """`times` has milliseconds by network and engine. Ratios beyond the last tick are written in the margin."""
    ratios = {name: {peer: ms[peer] / ms["dotms"] for peer in PEERS if peer in ms} for name, ms in times.items()}
    values = [1.0, *(ratio for row in ratios.values() for ratio in row.values())]
    low, high = min(values) / 1.1, min(max(values), TICKS[-1]) * 1.05
    bottom, bold, blue = TOP + ROW * len(times), 'font-weight="600"', f'fill="{ACCENT}" font-weight="600"'

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    parts = [text(8, 14, "Time of other runtimes as a multiple of dotms's", style=f'{bold} font-size="15"')]
    parts.append(text(LEFT - 16, TOP - 10, "dotms, ms", "end"))
    x = 14
    for peer, (label, *_) in PEERS.items():
        if any(peer in row for row in ratios.values()):
            parts += [marker(x, 40, peer), text(x + 11, 40, label)]
            x += 130
    for tick in (tick for tick in TICKS if low <= tick <= high):
        stroke = f'stroke="{ACCENT}" stroke-width="2"' if tick == 1 else f'stroke="{INK}" opacity=".25"'
        label, style = ("dotms", blue) if tick == 1 else (f"{tick:g}\N{MULTIPLICATION SIGN}", "")
        parts.append(f'<path d="M{place(tick):.0f} {TOP}V{bottom}" {stroke}/>')
        parts.append(text(place(tick), TOP - 10, label, "middle", style))
    for index, (name, row) in enumerate(ratios.items()):
        y, ms = TOP + ROW * index + ROW // 2, times[name]["dotms"]
        if index % 2 == 0:
            parts.append(f'<path d="M0 {y}H{WIDTH}" stroke="{INK}" stroke-width="{ROW}" opacity=".09"/>')
        parts += [text(8, y, name), text(LEFT - 16, y, f"{ms:.{(ms < 100) + (ms < 10)}f}", "end")]
        for position, (peer, ratio) in enumerate(row.items()):
            stagger = 4 * position - 2 * (len(row) - 1)  # Keeps ties visible.
            parts.append(marker(place(ratio) if ratio <= high else RIGHT + 16, y + stagger, peer))
        if beyond := [f"{ratio:.0f}" for ratio in row.values() if ratio > high]:
            parts.append(text(RIGHT + 26, y, ", ".join(beyond) + "\N{MULTIPLICATION SIGN}"))
    parts.append(text(8, bottom + 16, f"Right of the line, dotms is faster. {caption}", style='font-size="12"'))
    size = f'width="{WIDTH}" height="{bottom + 30}" viewBox="0 0 {WIDTH} {bottom + 30}"'
    font = f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS.json")
    parser.add_argument("chart", type=Path, metavar="CHART.svg")
    parser.add_argument("--threads", default="1", help="default: 1")
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    if (times := results["milliseconds"].get(args.threads)) is None:
        parser.error(f"the results have no times with --threads {args.threads}")
    if failed := [name for name, ms in times.items() if "dotms" not in ms]:
        parser.error(f"dotms has no time for {', '.join(failed)}")
    caption = f"{args.threads} thread{'s' * (args.threads != '1')}, {results['processor']}."
    if growing := results.get("growing"):
        times = {name + " *" * (name in growing): ms for name, ms in times.items()}
        caption += " * New size each call."
    args.chart.write_text(draw(times, caption), encoding="utf-8")


if __name__ == "__main__":
    main()
