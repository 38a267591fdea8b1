"""`make bench`: measures rpkv, its peers and the machine's floors in one run."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import headline
import sustained
from beside import measure_get_beside_writer, measure_late_readers
from chart import Chart
from comparisons import compare
from document import write_run
from groups import measure_groups
from guest import hand_to_host
from large_pools import measure_large_pools
from page import page_html
from python_module import measure_python
from ranges import measure_ranges
from redis_protocol import measure_redis_protocol, measure_redis_transactions
from reopening import measure_reopening
from rig import BUILD, BenchError, Rig
from sweeps import percentiles, sweep
from table import Table
from tls import measure_tls

GUEST_PARTS = {"rdma headline": headline.inside_guest, "sustained rdma": sustained.inside_guest}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH='OPTIONS'", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="runs behind each median (3)")
    parser.add_argument("--seconds", type=positive, default=1, help="of each run (1)")
    parser.add_argument("--keys", type=positive, default=1_000_000, help="in each store (1000000)")
    parser.add_argument(
        "--only",
        type=pattern,
        default="",
        metavar="REGEX",
        help="parts to run: 'shm headline', 'rdma headline', 'sustained shm: CASE', "
        "'sustained rdma', 'peers: CASE', 'charts', 'redis-benchmark', 'redis transactions', "
        "'tls', 'reopening', 'beside a writer', 'late readers', 'python', 'large pools', 'ranges', 'groups'",
    )
    parser.add_argument(
        "--write-docs",
        action="store_true",
        help="replaces every table in docs/performance.md; not with --only",
    )
    parser.add_argument("--inside-guest", choices=GUEST_PARTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_docs and options.only.pattern:
        parser.error("the page states one whole run, so leave out --only or --write-docs")
    return options


def describe_processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else os.uname().machine}, {os.cpu_count()} cores"


def describe_machine(options: argparse.Namespace) -> str:
    return (
        f"{describe_processor()}, "
        f"Linux {os.uname().release}. {options.keys:,} keys; the median of {options.rounds} runs "
        f"of {options.seconds} s, ± half their range. A point of a chart is one run. "
        "tmpfs stands in for persistent memory."
    )


def run_sustained(options: argparse.Namespace) -> Iterator[Table]:
    for part, cases, measure in (
        ("sustained shm", sustained.SHM_CASES, sustained.over_shm),
        ("sustained rdma", sustained.RDMA_CASES, sustained.over_rdma),
    ):
        chosen = [case for case in cases if options.only.search(f"{part}: {case.name}")]
        if not chosen:
            continue
        with Rig(options.keys, options.seconds) as rig:
            yield measure(rig, options.rounds, chosen)


def run_parts(options: argparse.Namespace) -> tuple[list[Chart], list[Table]]:
    charts: list[Chart] = []
    tables: list[Table] = []

    def show(*new: Table) -> None:
        for table in (table for table in new if table.rows):
            tables.append(table)
            print(table.markdown(), flush=True)

    for part, measure in (
        ("shm headline", headline.over_shm),
        ("rdma headline", headline.over_rdma),
    ):
        if options.only.search(part):
            with Rig(options.keys, options.seconds) as rig:
                show(measure(rig, options.rounds))
    for table in run_sustained(options):
        show(table)
    with Rig(options.keys, options.seconds) as rig:
        compared, results = compare(rig, options.rounds, options.only.pattern)
        show(*compared)
        if options.only.search("charts"):
            charts = [*sweep(rig), percentiles(results)]
    for part, measure in (
        ("redis-benchmark", measure_redis_protocol),
        ("redis transactions", measure_redis_transactions),
        ("tls", measure_tls),
        ("reopening", measure_reopening),
        ("beside a writer", measure_get_beside_writer),
        ("late readers", measure_late_readers),
        ("python", measure_python),
    ):
        if options.only.search(part):
            with Rig(options.keys, options.seconds) as rig:
                show(measure(rig, options.rounds))
    for part, measure_all in (
        ("large pools", measure_large_pools),
        ("ranges", measure_ranges),
        ("groups", measure_groups),
    ):
        if options.only.search(part):
            with Rig(options.keys, options.seconds) as rig:
                show(*measure_all(rig, options.rounds))
    return charts, tables


def main() -> int:
    options = read_options()
    # So that the rigs are cleared away.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    if options.inside_guest:
        with Rig(options.keys, options.seconds) as rig:
            hand_to_host(GUEST_PARTS[options.inside_guest](rig, options.rounds))
        return 0

    machine = describe_machine(options)
    print(machine, end="\n\n", flush=True)
    charts, tables = run_parts(options)
    if not charts and not tables:
        raise BenchError("--only matches no part; see BENCH=--help")
    page = BUILD / "bench" / "results.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text(page_html(machine, charts, tables), encoding="utf-8")
    print(f"The page of charts is {page}")
    if options.write_docs:
        write_run(machine, tables)
    return 0


try:
    sys.exit(main())
except BenchError as error:
    sys.exit(f"bench: {error}")
except KeyboardInterrupt:
    sys.exit("bench: interrupted")
