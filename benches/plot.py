"""A bar chart of the table's ratios, as SVG."""

from collections.abc import Sequence
from html import escape

from harness import Row

LINE, LABELS, BARS = 22, 270, 400


def panel(title: str, rows: Sequence[Row], top: int) -> list[str]:
    """Bars to one scale, with a line where wavetank equals the baseline."""
    ratios = [row.figure / row.baseline for row in rows]
    scale = BARS / max(1, *ratios)
    parts = [f'<text x="10" y="{top + 15}" font-weight="bold">{escape(title)}</text>']
    for number, (row, ratio) in enumerate(zip(rows, ratios, strict=True), 1):
        y, width = top + number * LINE, ratio * scale
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(row.title.replace("`", ""))}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{width:.0f}" height="16" fill="#2a76b8"/>',
            f'<text x="{LABELS + width + 5:.0f}" y="{y + 13}">{ratio:.2f}</text>',
        ]
    line = f"M{LABELS + scale:.0f} {top + LINE - 3}v{len(rows) * LINE}"
    return [*parts, f'<path d="{line}" stroke="#888" stroke-dasharray="3"/>']


def chart(rows: Sequence[Row]) -> str:
    """The GEMMs beside OpenBLAS, and kernels and programs beside native code."""
    panels = {
        "Speed on one core, as a fraction of OpenBLAS SGEMM (more is better)": [
            row for row in rows if row.unit == "GFLOP/s" and row.baseline_title == "OpenBLAS SGEMM"
        ],
        "Time on one core, as a multiple of native code's (less is better)": [
            row for row in rows if row.baseline_title in ("Native loop", "Its CPU back end")
        ],
    }
    parts, top = [], 8
    for title, chosen in panels.items():
        parts += panel(title, chosen, top)
        top += (len(chosen) + 2) * LINE
    size = f'width="{LABELS + BARS + 50}" height="{top - LINE}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
