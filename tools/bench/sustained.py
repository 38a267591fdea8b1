"""The one-sided path on a pool that has been overwritten, as a share of the bare wire's rate."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import cache, partial

from guest import measure_in_guest
from measure import Results, Run, Sample, alternate, kvbench, properties, ratio, typical, wire
from rig import Rig, Server, output_of, tool
from table import Table, rate_of, ratio_text, time_text

KIB = 1 << 10
POOL_BYTES = 512 << 20
LIVE_BYTES = POOL_BYTES // 4
WIRE_SPAN_BYTES = 1 << 20  # kvbench wire's default
OVERWRITES = 3
RECORD_OVERHEAD = 72  # the header, a key of 16 bytes and the index entry
OFFER = ["--direct-write-to-pmem", "--no-auth"]
# A case whose operations took another path says nothing of this one.
LEAST_ON_PATH = 0.99


@dataclass(frozen=True)
class Way:
    name: str
    wire_operation: str
    counter: str  # of the path that it must take
    options: tuple[str, ...]


WRITES = properties("readproportion=0", "updateproportion=1")
READS = properties("readproportion=1", "updateproportion=0")
APPEND = Way("append", "apm", "apm_appends", (*WRITES, "--method", "apm", "--append"))
PUT = Way("GPSPM put", "gpspm", "gpspm_writes", (*WRITES, "--method", "gpspm"))
GET = Way("get", "read", "one_sided_gets", (*READS, "--reads", "one-sided"))


@dataclass(frozen=True)
class Case:
    way: Way
    size: int
    depth: int
    target: float
    cached: bool = False  # it asks for no more bytes of records than the wire's span has

    @property
    def name(self) -> str:
        size = f"{self.size // KIB} KiB" if self.size >= KIB else f"{self.size} B"
        depth = f", depth {self.depth}" if self.depth > 1 else ""
        return f"{self.way.name} {size}{depth}" + (", cached" if self.cached else "")


SHM_CASES = [
    *(Case(APPEND, size, 1, 0.4) for size in (200, 4 * KIB, 64 * KIB, 256 * KIB)),
    *(Case(PUT, size, 16, 0.4) for size in (4 * KIB, 64 * KIB, 256 * KIB)),
    *(Case(GET, size, 1, 0.6) for size in (64 * KIB, 256 * KIB)),
    *(Case(GET, size, 1, 0.6, cached=True) for size in (64 * KIB, 256 * KIB)),
]
RDMA_CASES = [Case(APPEND, 64 * KIB, 8, 0.8)]


def records_of(size: int) -> list[str]:
    keys = LIVE_BYTES // (size + RECORD_OVERHEAD)
    shape = ["insertorder=ordered", "zeropadding=12", "fieldcount=1", f"fieldlength={size}"]
    return properties(*shape, f"recordcount={keys}")


@cache
def overwritten_store(rig: Rig, size: int, rdma_host: str | None) -> Server:
    """Its last address is the one to measure. It is filled over shm://, which is quicker."""
    folder = rig.folder("tmpfs")
    command = [tool("kvserver"), "--pool", str(folder / "pool"), "--size", str(POOL_BYTES), *OFFER]
    listeners = [f"shm://{folder}/store", *([f"rdma://{rdma_host}:0"] if rdma_host else [])]
    for listener in listeners:
        command += ["--listen", listener]
    server = rig.start(command, len(listeners), prefault=True)

    store = ["--store", server.address("shm"), *records_of(size)]
    count = properties(f"operationcount={OVERWRITES * POOL_BYTES // (size + RECORD_OVERHEAD)}")
    output_of([tool("kvbench"), "load", *store, "--append"])
    output_of([tool("kvbench"), "run", *store, *APPEND.options, *count])
    return server


def live_share(server: Server) -> float:
    stats = json.loads(output_of([tool("kvcli"), "-s", server.address("shm"), "stats", "--json"]))
    return float(stats["live_bytes"] / stats["pool_bytes"])


def in_the_store(rig: Rig, server: Server, case: Case) -> Sample:
    arguments = ["run", "--store", server.addresses[-1], *records_of(case.size), *case.way.options]
    arguments += ["--depth", str(case.depth), "--own-buffers", "--warmup", f"{rig.seconds * 400}ms"]
    if case.cached:
        arguments += properties(f"insertcount={WIRE_SPAN_BYTES // case.size}")
    return kvbench(tool("kvbench"), [*arguments, *properties(f"maxexecutiontime={rig.seconds}")])


def on_the_wire(address: str, case: Case, seconds: float, *options: str) -> Sample:
    shape = ["--sizes", str(case.size), "--depth", str(case.depth), *options]
    return wire(address, case.way.wire_operation, seconds, *shape)[0]


def row_of(case: Case, results: Results) -> list[str]:
    store, bare = results[case.name], results[f"{case.name}, wire"]
    wide = "" if case.cached else f"{ratio(store, results[f'{case.name}, wide wire']):.2f}"
    on_path = min(sample.paths[case.way.counter] / sample.operations for sample in store)
    share, target = ratio_text(ratio(store, bare), case.target)
    if on_path < LEAST_ON_PATH:
        share, target = f"void: {on_path:.0%} went one-sided", f"{case.target:.2g} MISSED"
    tails = [time_text(typical(samples).percentiles_ns["99.9"]) for samples in (store, bare)]
    paths = typical(store).paths
    waits = "" if case.way is GET else f"{paths['lease_waits']} of {paths['lease_changes']}"
    rates = [rate_of(store), rate_of(bare)]
    return [case.name, *rates, share, target, wide, *tails, waits]


def measure(rig: Rig, rounds: int, cases: list[Case], rdma_host: str | None) -> Table:
    folder = rig.folder("tmpfs")
    listen = f"rdma://{rdma_host}:0" if rdma_host else f"shm://{folder}/wire"
    exposing = ["wire", "--listen", listen, "--scratch", str(folder / "scratch"), "--size", "320M"]
    address = rig.start([tool("kvbench"), *exposing, *OFFER], 1, prefault=True).addresses[0]
    servers = [overwritten_store(rig, case.size, rdma_host) for case in cases]
    runs: dict[str, Run] = {}
    for case, server in zip(cases, servers):
        runs[f"{case.name}, wire"] = partial(on_the_wire, address, case, rig.seconds / 2)
        runs[case.name] = partial(in_the_store, rig, server, case)
        spread = ["--span", str(LIVE_BYTES), "--pattern", "rand" if case.way is GET else "seq"]
        if not case.cached:
            wide = partial(on_the_wire, address, case, rig.seconds / 4, *spread)
            runs[f"{case.name}, wide wire"] = wide

    results = alternate(runs, rounds)
    live = " to ".join(sorted({f"{end(map(live_share, servers)):.0%}" for end in (min, max)}))
    header = ["case", "ops/s", "wire's", "of the wire", "target", "of the wide wire"]
    table = Table(
        f"Sustained over {listen.split(':')[0]}://, on pools that are {live} live",
        [*header, "p99.9", "wire's p99.9", "lease waits"],
    )
    table.rows = [row_of(case, results) for case in cases]
    return table


def over_shm(rig: Rig, rounds: int, cases: list[Case]) -> Table:
    return measure(rig, rounds, cases, None)


def inside_guest(rig: Rig, rounds: int) -> Table:
    return measure(rig, rounds, RDMA_CASES, os.environ["RPKV_RDMA_HOST"])


def over_rdma(rig: Rig, rounds: int, _: list[Case]) -> Table:
    """The guest runs all of RDMA_CASES."""
    return measure_in_guest(rig, rounds, "sustained rdma")
