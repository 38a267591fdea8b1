"""The Python module beside Debian's python3-lmdb: embedded, one durable operation at a time."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from measure import Run, Sample, alternate, ratio, typical
from rig import BUILD, PREFAULT, Rig, output_of
from table import Table, rate_of, ratio_text

HERE = Path(__file__).resolve().parent
# Both sync each commit. Which is faster depends on the medium, so the better one is shown.
LMDB_MODES = {"lmdb": "", "lmdb-writemap": ", writemap"}
# Our operation, theirs, and how theirs is done.
CASES = [
    ("put", "put", "a transaction each"),
    ("get", "get", "a transaction each"),
    ("get", "get-held", "256 in a transaction"),
]


def install(rig: Rig) -> str:
    """Returns an interpreter that has this tree's module, and Debian's packages."""
    venv = rig.folder("disk")
    output_of(["/usr/bin/python3", "-m", "venv", "--system-site-packages", str(venv)])
    python = str(venv / "bin" / "python")
    pip = [python, "-m", "pip", "--isolated", "install", "--no-index"]
    output_of([*pip, str(HERE.parents[1] / "client" / "python")], {"RPKV_BUILD": str(BUILD)})
    return python


def rows_on(rig: Rig, rounds: int, python: str, medium: str) -> list[list[str]]:
    folders = {store: rig.folder(medium) for store in ("rpkv", *LMDB_MODES)}

    def run(store: str, operation: str) -> Sample:
        command = [python, "-B", str(HERE / "python_loops.py"), store, str(folders[store])]
        command += [operation, str(rig.keys), str(rig.seconds), rig.pool_size(3)]
        return Sample(float(output_of(command, PREFAULT if medium == "tmpfs" else None)))

    runs: dict[str, Run] = {}
    for ours, theirs, _ in CASES:
        runs[f"rpkv {ours}"] = partial(run, "rpkv", ours)
        runs |= {f"{mode} {theirs}": partial(run, mode, theirs) for mode in LMDB_MODES}
    for store in folders:
        run(store, "load")
    results = alternate(runs, rounds)
    for folder in folders.values():
        shutil.rmtree(folder)

    rows = []
    for ours, theirs, manner in CASES:
        best = max(LMDB_MODES, key=lambda mode: typical(results[f"{mode} {theirs}"]).rate)
        own, peer = results[f"rpkv {ours}"], results[f"{best} {theirs}"]
        row = [f"{ours}, {medium}", rate_of(own), manner + LMDB_MODES[best], rate_of(peer)]
        rows.append(row + ratio_text(ratio(own, peer), 1))
    return rows


def measure_python(rig: Rig, rounds: int) -> Table:
    python = install(rig)
    rows = [row for medium in ("tmpfs", "disk") for row in rows_on(rig, rounds, python, medium)]
    return Table("Python", ["case", "ops/s", "python3-lmdb", "ops/s", "ratio", "target"], rows)
