"""Replacing one table of docs/performance.md, between the two comments that name it."""

from __future__ import annotations

from pathlib import Path

from rig import BenchError
from table import Table

DOCUMENT = Path(__file__).parents[2] / "docs" / "performance.md"


def write_table(part: str, table: Table, conditions: str) -> None:
    opening, closing = f"<!-- {part} -->\n", f"<!-- end of {part} -->\n"
    before, _, rest = DOCUMENT.read_text(encoding="utf-8").partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise BenchError(
            f"{DOCUMENT} has no place for the table; add the lines "
            f"{opening.strip()} and {closing.strip()}"
        )
    lines = [f"| {' | '.join(cells)} |\n" for cells in [table.header, *table.full_rows()]]
    lines.insert(1, "|---" * len(table.header) + "|\n")
    text = f"{table.title} ({conditions}):\n\n{''.join(lines)}\n"
    DOCUMENT.write_text(before + opening + text + closing + after, encoding="utf-8")
