"""Measuring a part in the guest, and bringing its table back over the console."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from rig import Rig, output_of
from table import Table

MARK = "TABLE "


def hand_to_host(table: Table) -> None:
    print(MARK + json.dumps(asdict(table)))


def measure_in_guest(rig: Rig, rounds: int, part: str) -> Table:
    if os.uname().machine != "x86_64":
        print(f"Skipped '{part}': the guest needs x86-64.", file=sys.stderr)
        return Table("", [])
    guest = Path(__file__).parents[2] / "tests" / "guest" / "run-guest.sh"
    again = ["python3", "-B", "tools/bench", "--inside-guest", part, "--rounds", str(rounds)]
    console = output_of(
        [str(guest), *again, "--seconds", str(rig.seconds)], {"GUEST_DAX_SIZE": "0"}
    )
    table = Table(**json.loads(console.split(MARK, 1)[1].splitlines()[0]))
    table.title += "; emulated, so only the ratios mean anything"
    return table
