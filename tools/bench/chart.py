"""A line chart as SVG, with a logarithmic scale of values."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from html import escape

from table import count_text, time_text

WIDTH, HEIGHT = 560, 340
LEFT, RIGHT, TOP, BOTTOM = 64, 24, 36, 48
# Told apart also with the common kinds of colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]


@dataclass
class Chart:
    title: str
    across: str
    unit: str
    labels: list[str]
    series: dict[str, list[float]] = field(default_factory=dict)

    def value_text(self, value: float) -> str:
        return time_text(value) if self.unit == "ns" else f"{count_text(value)}/s"

    def decades(self) -> range:
        values = [max(value, 1) for line in self.series.values() for value in line]
        return range(math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 2)

    def x_of(self, index: int) -> float:
        return round(LEFT + index * (WIDTH - LEFT - RIGHT) / (len(self.labels) - 1), 1)

    def y_of(self, value: float) -> float:
        decades = self.decades()
        share = (math.log10(max(value, 1)) - decades[0]) / (decades[-1] - decades[0])
        return round(HEIGHT - BOTTOM - share * (HEIGHT - TOP - BOTTOM), 1)

    def axes(self) -> list[str]:
        parts = [text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 6, "middle", self.across)]
        for decade in self.decades():
            y = self.y_of(10**decade)
            parts.append(f'<path d="M{LEFT} {y}H{WIDTH - RIGHT}" stroke="#8884"/>')
            parts.append(text(LEFT - 8, y + 4, "end", self.value_text(10**decade)))
        for index, label in enumerate(self.labels):
            parts.append(text(self.x_of(index), HEIGHT - BOTTOM + 20, "middle", label))
        return parts

    def line(self, number: int, name: str) -> list[str]:
        colour = COLOURS[number % len(COLOURS)]
        points = [(self.x_of(i), self.y_of(v), v) for i, v in enumerate(self.series[name])]
        path = " ".join(f"{x},{y}" for x, y, _ in points)
        key_x = 16 + number * (WIDTH - 16) / max(len(self.series), 4)
        return [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{key_x}" cy="12" r="5" fill="{colour}"/>',
            text(key_x + 9, 16, "start", name),
            *(
                f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}">'
                f"<title>{escape(name)}: {self.value_text(value)}</title></circle>"
                for x, y, value in points
            ),
        ]

    def svg(self) -> str:
        parts = self.axes()
        for number, name in enumerate(self.series):
            parts += self.line(number, name)
        opening = (
            f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(self.title)}">'
        )
        return f"{opening}{''.join(parts)}</svg>"


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
