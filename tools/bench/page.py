"""One HTML page that needs no other file."""

from __future__ import annotations

from html import escape

from chart import Chart
from table import Table

STYLE = """
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; }
body { max-width: 1180px; margin: 2em auto; padding: 0 1em; }
.charts { display: grid; gap: 2em; grid-template-columns: repeat(auto-fit, minmax(min(100%, 440px), 1fr)); }
figure { margin: 0; }
figcaption, h2 { font-size: 1.05em; font-weight: 600; }
svg text { font-size: 12px; fill: currentColor; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2em 1.2em .2em 0; text-align: left; white-space: nowrap; border-bottom: 1px solid #8884; }
"""


def table_html(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table.header, "th") + "".join(row(cells, "td") for cells in table.full_rows())
    return f"<section><h2>{escape(table.title)}</h2><table>{rows}</table></section>"


def page_html(machine: str, charts: list[Chart], tables: list[Table]) -> str:
    figures = "".join(
        f"<figure><figcaption>{escape(chart.title)}</figcaption>{chart.svg()}</figure>"
        for chart in charts
        if chart.series
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>rpkv benchmarks</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
        f"<h1>rpkv benchmarks</h1><p>{escape(machine)}</p>"
        f'<div class="charts">{figures}</div>{"".join(map(table_html, tables))}</html>\n'
    )
