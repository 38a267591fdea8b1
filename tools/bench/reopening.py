"""The time from a start after SIGKILL until the server is ready, and how it grows with the keys."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from measure import Run, Sample, alternate, load, spread, typical
from rig import Rig, Server
from table import Table, size_text, time_text


def reopen(start: Callable[[], Server]) -> Sample:
    began = time.monotonic()
    server = start()
    sample = Sample(1 / (time.monotonic() - began), memory_bytes=server.private_bytes())
    server.kill()
    return sample


def killed_with(keys: int, start: Callable[[], Server]) -> Run:
    server = start()
    load(server.addresses[0], keys, "--depth", "1024")
    server.kill()
    return partial(reopen, start)


def measure_reopening(rig: Rig, rounds: int) -> Table:
    many = 10 * rig.keys
    few_name, many_name = f"rpkv, {rig.keys:,} keys", f"rpkv, {many:,} keys"
    runs = {
        few_name: killed_with(
            rig.keys, partial(rig.kvserver, rig.folder("tmpfs"), rig.pool_size(1.5))
        ),
        many_name: killed_with(many, partial(rig.kvserver, rig.folder("tmpfs"), rig.pool_size(15))),
        f"Redis, {many:,} keys": killed_with(many, partial(rig.redis, rig.folder("tmpfs"))),
    }
    results = alternate(runs, rounds)
    reference = typical(results[many_name])
    header = ["store", "reopens in", f"time / {many_name}", "DRAM beside the files"]
    table = Table("Reopening after a kill, on tmpfs (target: Redis takes 20 times as long)", header)
    for name, samples in results.items():
        sample = typical(samples)
        taken = f"{time_text(1e9 / sample.rate)} ±{spread(samples):.0%}"
        memory = size_text(sample.memory_bytes or 0)
        table.rows.append([name, taken, f"{reference.rate / sample.rate:.2f}", memory])
    return table
