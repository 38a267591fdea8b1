"""Putting one run's tables into docs/performance.md, each between the comments that name it."""

from __future__ import annotations

import re
from pathlib import Path

from rig import BenchError
from table import Table

DOCUMENT = Path(__file__).parents[2] / "docs" / "performance.md"

# These are goals for those who work on rpkv, and mean nothing to the page's readers.
GOAL_COLUMNS = {"target", "aim"}


def replace(text: str, name: str, content: str) -> str:
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    before, _, rest = text.partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise BenchError(
            f"{DOCUMENT} has no place for a table; add the lines "
            f"{opening.strip()} and {closing.strip()}"
        )
    return f"{before}{opening}\n{content}\n{closing}{after}"


def without_goals(table: Table) -> str:
    kept = [column for column, name in enumerate(table.header) if name not in GOAL_COLUMNS]
    rows = [[row[column] for column in kept] for row in [table.header, *table.full_rows()]]
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    lines.insert(1, "|---" * len(kept) + "|\n")
    return "".join(lines)


def write_run(machine: str, tables: list[Table]) -> None:
    text = replace(DOCUMENT.read_text(encoding="utf-8"), "machine", f"{machine}\n")
    for table in tables:
        # What follows a title's first comma can differ between runs.
        name = re.split("[,;]", table.title)[0]
        text = replace(text, name, without_goals(table))
    DOCUMENT.write_text(text, encoding="utf-8")
