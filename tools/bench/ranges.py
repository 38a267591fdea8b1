"""Ranges, history and growth: their speed, and what they cost those who do not use them."""

from __future__ import annotations

import json
import shutil
from functools import partial

from large_pools import kvcli
from measure import (
    KVBENCH_WITH_PEERS,
    Run,
    Sample,
    alternate,
    kvbench,
    load,
    operate,
    properties,
    ratio,
)
from probe import Probe
from rig import BUILD, Rig, output_of
from stores import LOADING, SAMPLED, embedded, inserting
from table import Table, at_most, rate_of, ratio_text, time_text


def workload_e(rig: Rig, scheme: str, value_bytes: int) -> Sample:
    """In a new store each time, since a second run would insert the same keys."""
    folder = rig.folder("tmpfs")
    store = ["--store", f"{scheme}{folder}" if scheme else str(folder / "pool")]
    store += properties(f"recordcount={rig.keys}", "fieldcount=1", f"fieldlength={value_bytes}")
    size = rig.pool_size(2 * (value_bytes + 80) / 176)
    limit = properties(f"operationcount={100_000 * rig.seconds}")
    try:
        kvbench(KVBENCH_WITH_PEERS, ["load", *store, "--size", size, "--depth", "16384"])
        return kvbench(KVBENCH_WITH_PEERS, ["run", *store, "--workload", "e", *limit], True)
    finally:
        shutil.rmtree(folder)


def put_with_history(rig: Rig) -> Sample:
    folder = rig.folder("tmpfs")
    pool = str(folder / "pool")
    try:
        load(pool, rig.keys, "--size", rig.pool_size(6), *LOADING)
        output_of(kvcli(pool, "history", rig.pool_size(1)))
        limit = properties(f"operationcount={rig.keys * 4}")
        return operate(rig, pool, "put", *limit, *SAMPLED, prefault=True)
    finally:
        shutil.rmtree(folder)


def rates_table(rig: Rig, rounds: int) -> Table:
    runs: dict[str, Run] = {}
    pairs: list[tuple[str, str, float]] = []
    for value_bytes in (100, 1000):
        pairs.append((f"workload E, {value_bytes:,} B", f"LMDB, {value_bytes:,} B", 1.3))
        runs[pairs[-1][0]] = partial(workload_e, rig, "", value_bytes)
        runs[pairs[-1][1]] = partial(workload_e, rig, "lmdb:", value_bytes)
    runs["overwrite, in order"] = partial(embedded, rig, "tmpfs", "put", *SAMPLED, "--ordered")
    runs["overwrite"] = partial(embedded, rig, "tmpfs", "put", *SAMPLED)
    runs["overwrite, with history"] = partial(put_with_history, rig)
    runs["insert, in order"] = partial(inserting, rig, "", "--ordered")
    runs["insert"] = partial(inserting, rig, "")
    pairs.append(("overwrite, in order", "overwrite", 0.95))
    pairs.append(("insert, in order", "insert", 0.5))
    pairs.append(("overwrite, with history", "overwrite", 0.9))
    results = alternate(runs, rounds)
    table = Table("Ranges and history", ["case", "ops/s", "against", "ops/s", "ratio", "target"])
    for ours, theirs, target in pairs:
        row = [ours, rate_of(results[ours]), theirs, rate_of(results[theirs])]
        table.rows.append(row + ratio_text(ratio(results[ours], results[theirs]), target))
    return table


def delay_row(rig: Rig) -> list[str]:
    server = rig.kvserver(rig.folder("tmpfs"), "64M", prefault=True)
    times = output_of([str(BUILD / "bench" / "follow_delay"), server.address("tcp")])
    server.kill()
    get_ns, delay_ns = map(float, times.split())
    figure = f"{time_text(delay_ns)}, or {delay_ns / get_ns:.1f} of a get's round trip"
    return ["a follower's delay", figure, at_most(delay_ns / get_ns, 2)]


def costs_table(rig: Rig) -> Table:
    table = Table("What they cost others", ["case", "figure", "target"], [delay_row(rig)])
    keys = 10 * rig.keys
    server = rig.kvserver(rig.folder("tmpfs"), rig.pool_size(12), redis_listener=True)
    store = server.address("tcp")
    load(store, keys, "--depth", "1024")
    for case, words in (
        ("the order is built", ["scan", "--limit", "1"]),
        ("the pool doubles", ["grow", rig.pool_size(24)]),
    ):
        with Probe(server.address("redis")) as probe:
            output_of(kvcli(store, *words))
        waited = [time_text(probe.worst_ns), at_most(probe.worst_ns / 1e6, 50)]
        table.rows.append([f"the worst wait while {case}", *waited])
    each = json.loads(output_of(kvcli(store, "stats", "--json")))["order_bytes"] / keys
    table.rows.append(["the order's memory", f"{each:.0f} B for a key of 16", at_most(each, 40)])
    return table


def measure_ranges(rig: Rig, rounds: int) -> list[Table]:
    return [rates_table(rig, rounds), costs_table(rig)]
