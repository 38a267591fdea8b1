"""One run of kvbench as a sample, and rounds of many in alternating order."""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rig import BUILD, PREFAULT, Rig, output_of, tool

KVBENCH_WITH_PEERS = str(BUILD / "bench" / "kvbench")
SMALL_RECORDS = ["insertorder=ordered", "zeropadding=12", "fieldcount=1", "fieldlength=100"]


@dataclass
class Sample:
    rate: float  # operations a second
    client_cpu_ns: float | None = None
    server_cpu_ns: float | None = None
    percentiles_ns: dict[str, float] = field(default_factory=dict)
    memory_bytes: float | None = None
    others_rate: float = 0  # of a client that ran beside it
    operations: int = 0
    paths: dict[str, int] = field(default_factory=dict)  # the handles' counters


Run = Callable[[], Sample]
Results = dict[str, list[Sample]]


def kvbench(program: str, arguments: list[str], prefault: bool = False) -> Sample:
    report = json.loads(output_of([program, *arguments, "--json"], PREFAULT if prefault else None))
    groups = report["groups"]
    writes_if_any = groups.get("UPDATE") or groups.get("INSERT") or groups["READ"]
    return Sample(
        report["ops_per_second"],
        report["client_cpu_ns_per_op"],
        report["server_cpu_ns_per_op"],
        writes_if_any["percentiles_ns"],
        operations=report["operations"],
        paths=report["paths"],
    )


def properties(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("-p", assignment)]


def load(address: str, keys: int, *options: str, prefault: bool = False) -> Sample:
    arguments = ["load", "--store", address, *properties(*SMALL_RECORDS, f"recordcount={keys}")]
    return kvbench(KVBENCH_WITH_PEERS, [*arguments, *options], prefault)


def operate(
    rig: Rig, address: str, operation: str, *options: str, prefault: bool = False
) -> Sample:
    """Puts or gets of uniformly chosen keys of 16 bytes, with values of 100."""
    reads = int(operation == "get")
    mix = [f"readproportion={reads}", f"updateproportion={1 - reads}"]
    limits = [f"recordcount={rig.keys}", f"maxexecutiontime={rig.seconds}"]
    arguments = ["run", "--store", address, *properties(*SMALL_RECORDS, *mix, *limits)]
    return kvbench(KVBENCH_WITH_PEERS, [*arguments, *options], prefault)


def wire(address: str, operation: str, seconds: float, *options: str) -> list[Sample]:
    """A sample for each size."""
    timing = ["--time", f"{int(seconds * 1000)}ms", "--warmup", f"{int(seconds * 200)}ms"]
    command = [tool("kvbench"), "wire", "--connect", address, "--op", operation, *timing, *options]
    return [
        Sample(
            row["ops_per_second"],
            row["client_cpu_ns_per_op"],
            row["server_cpu_ns_per_op"],
            row["latency_ns"],
        )
        for row in json.loads(output_of([*command, "--json"]))
    ]


def alternate(runs: Mapping[str, Run], rounds: int) -> Results:
    """Every other round goes backwards, so that a drift in the machine favours nobody."""
    results: Results = {name: [] for name in runs}
    for number in range(rounds):
        for name in reversed(list(runs)) if number % 2 else runs:
            if sys.stderr.isatty():
                print(f"\r\033[Kround {number + 1}: {name}", end="", file=sys.stderr, flush=True)
            results[name].append(runs[name]())
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)
    return results


def typical(samples: list[Sample]) -> Sample:
    """The one with the median rate."""
    rate = statistics.median_low(sample.rate for sample in samples)
    return next(sample for sample in samples if sample.rate == rate)


def spread(samples: list[Sample]) -> float:
    """Half of the range, as a share of the median."""
    rates = [sample.rate for sample in samples]
    return (max(rates) - min(rates)) / 2 / typical(samples).rate


def ratio(ours: list[Sample], theirs: list[Sample]) -> float:
    """The median of each round's, since the machine's speed drifts more between rounds."""
    return statistics.median(one.rate / other.rate for one, other in zip(ours, theirs))


def tail_ratio(ours: list[Sample], theirs: list[Sample], percentile: str) -> float:
    return statistics.median(
        one.percentiles_ns[percentile] / other.percentiles_ns[percentile]
        for one, other in zip(ours, theirs)
    )
