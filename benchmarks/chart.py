"""Draws docs/performance.png from the first table of docs/performance.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parent.parent / "docs/performance.md"
COLOURS = {"Local": "#1f5f8b", "Remote": "#8fc1e3"}
LEGEND = {
    "Local": "Local: in your process",
    "Remote": "Remote: a server; vs the tf.data service for records",
}
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16]
BAR = 0.4


def first_table():
    lines = re.search(r"(^\|.*\n)+", PAGE.read_text(), re.MULTILINE)[0].splitlines()
    headings, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def draw(rows):
    figure = Figure(figsize=(8, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    for way, shift in [("Local", -BAR / 2), ("Remote", BAR / 2)]:
        cells = {place + shift: row[way] for place, row in enumerate(rows) if row[way]}
        ratios = [float(cell.removesuffix("x")) for cell in cells.values()]
        lengths = [ratio - 1 for ratio in ratios]  # Bars start at the peer's speed.
        bars = axes.barh(list(cells), lengths, BAR, left=1, color=COLOURS[way], label=LEGEND[way])
        axes.bar_label(bars, cells.values(), padding=3, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.set_xlim(axes.dataLim.xmin / 1.6, axes.dataLim.xmax * 1.6)
    axes.set_xlabel("shapewire's speed over the peer's. To the left of the line, we are slower")
    axes.set_yticks(range(len(rows)), [f"{row['Work']}\nvs {row['Peer']}" for row in rows], size=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    draw(first_table()).savefig(PAGE.with_suffix(".png"), dpi=110)
