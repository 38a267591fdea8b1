"""Redis's own benchmark, against Redis and against kvserver's redis:// listener."""

from __future__ import annotations

import csv
from functools import partial

from measure import Run, Sample, alternate, ratio
from rig import Rig, Server, output_of, tool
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


def measure_redis_protocol(rig: Rig, rounds: int) -> Table:
    cases: list[str] = []
    runs: dict[str, Run] = {}
    for medium in ("tmpfs", "disk"):
        pool = ["--pool", str(rig.folder(medium) / "pool"), "--size", rig.pool_size(3)]
        listening = [tool("kvserver"), *pool, "--listen", "redis://127.0.0.1:0"]
        servers = {
            "rpkv": rig.start(listening, 1, prefault=medium == "tmpfs"),
            "Redis": rig.redis(rig.folder(medium), "--auto-aof-rewrite-percentage", "0"),
        }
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
    header = ["case", "rpkv, requests/s", "Redis, requests/s", "ratio", "target"]
    table = Table("redis-benchmark, 50 clients, values of 100 bytes", header)
    for case in cases:
        ours, theirs = results[f"rpkv {case}"], results[f"Redis {case}"]
        table.rows.append(
            [case, rate_of(ours), rate_of(theirs), *ratio_text(ratio(ours, theirs), 1)]
        )
    return table
