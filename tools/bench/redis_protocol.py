"""Redis's own benchmark, and transactions, against Redis and against kvserver's redis:// listener."""

from __future__ import annotations

import csv
from functools import partial

from measure import Results, Run, Sample, alternate, ratio
from rig import BUILD, Rig, Server, output_of, tool
from table import Table, rate_of, ratio_text

TESTS = ["set", "get", "incr", "mset"]
PIPELINES = [1, 16]
REQUESTS = {1: 50_000, 16: 320_000}


def redis_benchmark(rig: Rig, server: Server, test: str, pipeline: int) -> Sample:
    port = server.addresses[0].rsplit(":", 1)[1]
    requests = REQUESTS[pipeline] * rig.seconds // (4 if test == "mset" and pipeline > 1 else 1)
    command = ["redis-benchmark", "-p", port, "-t", test, "-P", str(pipeline), "-n", str(requests)]
    output = output_of([*command, "-r", str(max(rig.keys // 10, 1)), "-d", "100", "--csv"])
    return Sample(float(next(csv.DictReader(output.splitlines()))["rps"]))


def redis_rounds(rig: Rig, server: Server, case: str, keys: int) -> Sample:
    port = server.addresses[0].rsplit(":", 1)[1]
    program = str(BUILD / "bench" / "redis_rounds")
    return Sample(float(output_of([program, port, case, str(keys), str(rig.seconds)])))


def start_both(rig: Rig, medium: str) -> dict[str, Server]:
    pool = ["--pool", str(rig.folder(medium) / "pool"), "--size", rig.pool_size(3)]
    listening = [tool("kvserver"), *pool, "--listen", "redis://127.0.0.1:0"]
    return {
        "rpkv": rig.start(listening, 1, prefault=medium == "tmpfs"),
        "Redis": rig.redis(rig.folder(medium), "--auto-aof-rewrite-percentage", "0"),
    }


def tabulate(title: str, unit: str, results: Results, cases: list[str]) -> Table:
    table = Table(title, ["case", f"rpkv, {unit}/s", f"Redis, {unit}/s", "ratio", "target"])
    for case in cases:
        ours, theirs = results[f"rpkv {case}"], results[f"Redis {case}"]
        table.rows.append(
            [case, rate_of(ours), rate_of(theirs), *ratio_text(ratio(ours, theirs), 1)]
        )
    return table


def measure_redis_transactions(rig: Rig, rounds: int) -> Table:
    keys = max(rig.keys // 10, 1)
    cases: list[str] = []
    runs: dict[str, Run] = {}
    for medium in ("tmpfs", "disk"):
        servers = start_both(rig, medium)
        for title, case, among in (
            ("SET and GET in turn", "alternate", keys),
            ("a transaction", "transact", keys),
            ("a transaction on one hot key", "transact", 1),
            ("a lock and its release", "lock", keys),
        ):
            cases.append(f"{title}, {medium}")
            for name, server in servers.items():
                runs[f"{name} {cases[-1]}"] = partial(redis_rounds, rig, server, case, among)
    return tabulate("Redis transactions", "rounds", alternate(runs, 2 * rounds + 1), cases)


def measure_redis_protocol(rig: Rig, rounds: int) -> Table:
    cases: list[str] = []
    runs: dict[str, Run] = {}
    for medium in ("tmpfs", "disk"):
        servers = start_both(rig, medium)
        for pipeline in PIPELINES:
            for test in TESTS:
                cases.append(f"{test.upper()}, {medium}, -P {pipeline}")
                for name, server in servers.items():
                    runs[f"{name} {cases[-1]}"] = partial(
                        redis_benchmark, rig, server, test, pipeline
                    )

    # There redis-benchmark's own core is the limit, and three rounds cannot tell the servers apart.
    close = {name: run for name, run in runs.items() if name.endswith("tmpfs, -P 1")}
    results = alternate(close, 5 * rounds)
    results |= alternate({name: run for name, run in runs.items() if name not in close}, rounds)
    return tabulate("redis-benchmark, 50 clients, values of 100 bytes", "requests", results, cases)
