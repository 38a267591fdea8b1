"""Figures as text, and tables of them."""

from __future__ import annotations

from dataclasses import dataclass, field

from measure import Sample, spread, typical


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def full_rows(self) -> list[list[str]]:
        return [row + [""] * (len(self.header) - len(row)) for row in self.rows]

    def markdown(self) -> str:
        lines = [self.header, *self.full_rows()]
        widths = [max(len(line[column]) for line in lines) for column in range(len(self.header))]
        lines.insert(1, ["-" * width for width in widths])
        padded = ([cell.ljust(width) for cell, width in zip(line, widths)] for line in lines)
        return "\n".join([f"{self.title}\n", *(f"| {' | '.join(line)} |" for line in padded), ""])


def scaled(value: float, units: list[str]) -> str:
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:.3g} {units[0]}".strip()


def count_text(count: float) -> str:
    return scaled(count, ["", "k", "M", "G"])


def time_text(nanoseconds: float | None) -> str:
    return "-" if nanoseconds is None else scaled(nanoseconds, ["ns", "µs", "ms", "s"])


def size_text(count: float) -> str:
    return f"{count / 2**20:.0f} MiB"


def rate_of(samples: list[Sample]) -> str:
    return f"{count_text(typical(samples).rate)} ±{spread(samples):.0%}"


def cpu_of(samples: list[Sample]) -> str:
    sample = typical(samples)
    return f"{time_text(sample.client_cpu_ns)} + {time_text(sample.server_cpu_ns)}"


def ratio_text(times: float, target: float | None) -> list[str]:
    if target is None:
        return [f"{times:.2f}", ""]
    return [f"{times:.2f}", f"{target:.2g}" + ("" if times >= target else " MISSED")]


def at_most(times: float, limit: float) -> str:
    return f"≤ {limit:g}" + ("" if times <= limit else " MISSED")
