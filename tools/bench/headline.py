"""APM and GPSPM on the bare wire, beside the store's writes by each."""

from __future__ import annotations

import os
from functools import partial

from guest import measure_in_guest
from measure import Run, Sample, alternate, kvbench, properties, ratio, typical, wire
from rig import Rig, free_port, output_of, tool
from table import Table, at_most, rate_of, time_text

RECORD_BYTES = 1056  # YCSB's 1,000, its key and the header
WAYS = {
    "GPSPM put": ("gpspm", ["--method", "gpspm"]),
    "APM put": ("apm", ["--method", "apm"]),
    "APM append": ("apm", ["--method", "apm", "--append"]),
}


def client_options() -> list[str]:
    secret = os.environ.get("RPKV_BENCH_AUTH_FILE")
    return ["--auth-file", secret] if secret else []


def on_the_wire(rig: Rig, address: str, method: str, *options: str) -> Sample:
    return wire(address, method, rig.seconds, "--sizes", str(RECORD_BYTES), *options)[0]


def workload_a(rig: Rig, address: str, *options: str) -> Sample:
    limits = properties("operationcount=0", f"maxexecutiontime={rig.seconds}")
    return kvbench(
        tool("kvbench"), ["run", "--store", address, "--workload", "a", *limits, *options]
    )


def measure(rig: Rig, rounds: int, store: str, scratch: str | None, *options: str) -> Table:
    output_of([tool("kvbench"), "load", "--store", store, "--workload", "a", *options])
    runs: dict[str, Run] = {}
    for method in ("apm", "gpspm") if scratch is not None else ():
        runs[f"wire {method.upper()}"] = partial(on_the_wire, rig, str(scratch), method, *options)
    for way, (_, chosen) in WAYS.items():
        runs[f"YCSB A, {way}"] = partial(workload_a, rig, store, *chosen, *options)
    for way in WAYS:
        writes = properties("readproportion=0", "updateproportion=1")
        runs[f"only {way}"] = partial(runs[f"YCSB A, {way}"], *writes)

    results = alternate(runs, rounds)
    header = ["case", "ops/s", "write's median", "p99", "server CPU/op", "time / wire's", "target"]
    table = Table(
        f"APM and GPSPM over {store.split(':')[0]}://, 1,000 records of 1,000 bytes", header
    )
    for name, samples in results.items():
        sample = typical(samples)
        row = [name, rate_of(samples), *(time_text(sample.percentiles_ns[p]) for p in ("50", "99"))]
        row.append(time_text(sample.server_cpu_ns))
        if name.startswith("only ") and scratch is not None:
            bare = results[f"wire {WAYS[name.removeprefix('only ')][0].upper()}"]
            row.append(f"{ratio(bare, samples):.2f}")
            if store.startswith("rdma") and name != "only APM put":
                row.append(at_most(ratio(bare, samples), 1.25))
        table.rows.append(row)
    return table


def locally(rig: Rig, rounds: int, store: str, scratch: str, size: str) -> Table:
    folder = rig.folder("tmpfs")
    offer = ["--direct-write-to-pmem", "--no-auth"]
    serving = ["--pool", str(folder / "pool"), "--size", size, "--listen", store]
    server = rig.start([tool("kvserver"), *serving, *offer], 1, prefault=True)
    exposing = ["wire", "--listen", scratch, "--scratch", str(folder / "scratch")]
    listener = rig.start([tool("kvbench"), *exposing, *offer], 1, prefault=True)
    return measure(rig, rounds, server.addresses[0], listener.addresses[0])


def over_shm(rig: Rig, rounds: int) -> Table:
    folder = rig.folder("tmpfs")
    return locally(rig, rounds, f"shm://{folder}/store", f"shm://{folder}/wire", "256M")


def inside_guest(rig: Rig, rounds: int) -> Table:
    host = os.environ["RPKV_RDMA_HOST"]
    return locally(rig, rounds, f"rdma://{host}:{free_port()}", f"rdma://{host}:7300", "512M")


def over_rdma(rig: Rig, rounds: int) -> Table:
    address = os.environ.get("RPKV_BENCH_ADDRESS")
    if address:
        scratch = os.environ.get("RPKV_BENCH_WIRE_ADDRESS")
        return measure(rig, rounds, address, scratch, *client_options())
    return measure_in_guest(rig, rounds, "rdma headline")
