"""Draws the runners' times: python benchmarks/chart.py FIGURES.json docs/performance.svg"""

import json
import statistics
from html import escape
from pathlib import Path

import click
from peers import PUEUE
from throughput import OURS, PUEUE_JOBS, TITLE

_WIDTH, _LABELS, _LONGEST_BAR, _TOP, _ROW = 720, 130, 370, 66, 34
# A card of its own, since an image cannot tell the colour of the page that it is on.
_STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 } .aside { font-size: 12px; fill: #59636e }
.card { fill: #fff; stroke: #d1d9e0 } .range { stroke: #1f2328; stroke-width: 1.5 }
.peer { fill: #a5aeb8 } .ours { fill: #2f81f7 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .aside { fill: #9198a1 } .card { fill: #151b23; stroke: #3d444d }
  .range { stroke: #e6edf3 } .peer { fill: #59636e }
}
"""


def _row(y: int, name: str, seconds: list[float], scale: float) -> str:
    median = statistics.median(seconds)
    low, high = (_LABELS + value * scale for value in (min(seconds), max(seconds)))
    aside = f"scaled from {PUEUE_JOBS} jobs" if name == PUEUE else ""
    return (
        f'<text x="{_LABELS - 10}" y="{y + 16}" text-anchor="end">{escape(name)}</text>'
        f'<rect class="{"ours" if name == OURS else "peer"}" x="{_LABELS}" y="{y}" '
        f'width="{median * scale:.1f}" height="22" rx="2"/>'
        f'<path class="range" d="M{low:.1f} {y + 11}H{high:.1f}"/>'
        f'<text x="{high + 8:.1f}" y="{y + 16}">{median:.2f} s '
        f'<tspan class="aside">{aside}</tspan></text>'
    )


def draw(samples: dict[str, list[float]], machine: str) -> str:
    names = sorted(samples, key=lambda name: statistics.median(samples[name]))
    scale = _LONGEST_BAR / max(map(max, samples.values()))
    height = _TOP + _ROW * len(names) + 6
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{TITLE}</title><style>{_STYLE}</style>",
        f'<rect class="card" x=".5" y=".5" width="{_WIDTH - 1}" height="{height - 1}" rx="6"/>',
        f'<text class="title" x="20" y="28">{TITLE}</text>',
        f'<text class="aside" x="20" y="48">Median and range. {escape(machine)}.</text>',
        *(_row(_TOP + _ROW * n, name, samples[name], scale) for n, name in enumerate(names)),
        "</svg>\n",
    ]
    return "\n".join(lines)


@click.command()
@click.argument("figures", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("chart", type=click.Path(dir_okay=False, path_type=Path))
def main(figures: Path, chart: Path) -> None:
    """Draw CHART, an SVG file, from the FIGURES that `run.py --json` saved."""
    saved = json.loads(figures.read_text())
    tables = {table["title"]: table["samples"] for table in saved["tables"]}
    if TITLE not in tables:
        raise click.ClickException(f"{figures} has no runners' times; run `throughput` too")
    chart.write_text(draw(tables[TITLE], saved["machine"]))


if __name__ == "__main__":
    main()
