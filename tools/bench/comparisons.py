"""rpkv beside its peers and the machine's floors."""

from __future__ import annotations

import re
from dataclasses import dataclass

from measure import Results, alternate, ratio, typical
from rig import Rig
from stores import embedded_runs, served_runs
from table import Table, at_most, cpu_of, rate_of, ratio_text, time_text


@dataclass
class Comparison:
    """The fields are names of runs."""

    subject: str
    peer: str
    target: float | None = None  # for subject / peer
    floor: str | None = None
    sleeping: bool = False


def over_tcp(case: str, target: float, floor: str | None) -> Comparison:
    return Comparison(f"tcp {case}", f"Redis {case}", target, floor, sleeping=True)


COMPARISONS = [
    Comparison("embedded insert, tmpfs", "LMDB insert, tmpfs", 6, "bare flush"),
    Comparison("embedded put, tmpfs", "LMDB put, tmpfs", 4.5, "bare flush"),
    Comparison("embedded put, tmpfs", "RocksDB put, tmpfs"),
    Comparison("embedded get, tmpfs", "LMDB get, tmpfs", 2.6),
    Comparison("embedded get, tmpfs", "RocksDB get, tmpfs"),
    Comparison("embedded put, tmpfs, 2 threads", "embedded put, tmpfs", 1.6),
    Comparison("embedded get, tmpfs, 2 threads", "embedded get, tmpfs", 1.6),
    Comparison("embedded put, 75% live", "embedded put, tmpfs", 1 / 3),
    Comparison("embedded put, 75% live", "LMDB put, tmpfs"),
    Comparison("embedded put, disk", "LMDB put, disk", floor="bare sync"),
    Comparison("embedded put, disk", "RocksDB put, disk"),
    over_tcp("put, tmpfs", 2, "bare socket"),
    over_tcp("get, tmpfs", 2, "bare socket"),
    over_tcp("put, tmpfs, depth 64", 5, "bare socket, depth 64"),
    over_tcp("get, tmpfs, depth 64", 4, "bare socket, depth 64"),
    over_tcp("put, tmpfs, 16 connections", 1.3, None),
    over_tcp("get, tmpfs, 16 connections", 1.3, None),
    over_tcp("put, disk", 1.2, "bare sync"),
    over_tcp("put, disk, depth 64", 2, "bare sync, depth 64"),
    Comparison("shm put", "Redis put, Unix socket", 15, sleeping=True),
    Comparison("shm append", "embedded put, tmpfs", 0.7, "bare flush"),
    Comparison("shm one-sided get", "embedded get, tmpfs", 0.7),
    Comparison("kvbench alone", "embedded get, tmpfs, 2 threads"),
    Comparison("kvbench alone", "embedded get, tmpfs", 3),
]
TAILS = [
    "embedded put, tmpfs",
    "embedded put, 75% live",
    "embedded put, 75% live, with a thread",
    "embedded insert, tmpfs",
    "embedded insert, tmpfs, with a thread",
]


def runs_of(comparison: Comparison) -> list[str]:
    names = [comparison.subject, comparison.peer, comparison.floor]
    names.append(f"{comparison.subject}, sleeping" if comparison.sleeping else None)
    return [name for name in names if name is not None]


def rates_table(chosen: list[Comparison], results: Results) -> Table:
    header = ["case", "ops/s", "against", "ops/s", "ratio", "target", "floor", "of floor"]
    table = Table("rpkv beside its peers", header)
    for each in chosen:
        ours = results[each.subject]
        row = [each.subject, rate_of(ours), each.peer, rate_of(results[each.peer])]
        row += ratio_text(ratio(ours, results[each.peer]), each.target)
        if each.floor is not None:
            row += [rate_of(results[each.floor]), f"{ratio(ours, results[each.floor]):.2f}"]
        table.rows.append(row)
    return table


def cpu_table(chosen: list[Comparison], results: Results) -> Table:
    header = ["case", "adaptive", "Redis", "sleeping", "ops/s, sleeping", "of Redis"]
    table = Table("CPU for each operation, client + server, and with --wait sleep", header)
    for each in chosen:
        if each.sleeping:
            asleep = results[f"{each.subject}, sleeping"]
            row = [each.subject, cpu_of(results[each.subject]), cpu_of(results[each.peer])]
            share = ratio(asleep, results[each.peer])
            table.rows.append([*row, cpu_of(asleep), rate_of(asleep), f"{share:.2f}"])
    return table


def tails_table(tails: list[str], results: Results) -> Table:
    table = Table("Tail latency", ["case", "median", "p99.9", "ratio", "aim"])
    for name in tails:
        latency = typical(results[name]).percentiles_ns
        row = [name, time_text(latency["50"]), time_text(latency["99.9"])]
        times = latency["99.9"] / latency["50"]
        table.rows.append([*row, f"{times:.1f}", at_most(times, 10)])
    return table


def compare(rig: Rig, rounds: int, only: str) -> tuple[list[Table], Results]:
    chosen = [each for each in COMPARISONS if re.search(only, f"peers: {each.subject}")]
    tails = [name for name in TAILS if re.search(only, f"peers: {name}")]
    runs = {**embedded_runs(rig), **served_runs(rig)}
    names = [name for each in chosen for name in runs_of(each)] + tails
    results = alternate({name: runs[name] for name in names}, rounds)
    tables = [rates_table(chosen, results), cpu_table(chosen, results), tails_table(tails, results)]
    return tables, results
