"""Ten times the keys, on a disk: cold reading, and what one long command costs a bystander."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from measure import Run, Sample, alternate, load, ratio, typical
from probe import Probe
from rig import BenchError, Rig, output_of, tool
from table import Table, at_most, time_text

# A walk in hash order of a cold pool would take minutes, and its steps are all alike.
LONGEST_COMMAND_SECONDS = 5
LOADING_SECONDS_PER_KEY = 6e-6


def evict(pool: Path) -> None:
    """Drops the file from the page cache, as a reboot does."""
    with pool.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_whole(pool: Path) -> None:
    subprocess.run(["cat", pool], stdout=subprocess.DEVNULL, check=True)


def kvcli(store: str | Path, *words: str) -> list[str]:
    return [tool("kvcli"), "--store", str(store), "--timeout", "600", *words]


def from_cold(pool: Path, read_first: bool, *words: str) -> Sample:
    evict(pool)
    began = time.monotonic()
    if read_first:
        read_whole(pool)
    output_of(kvcli(pool, *words))
    return Sample(1 / (time.monotonic() - began))


def cold_table(pool: Path, rounds: int) -> Table:
    header = ["command", "cold", "reading the file, then warm", "ratio", "target"]
    table = Table("A cold pool", header)
    for name, words in (("open", ["get", "user000000000000"]), ("check", ["check"])):
        runs: dict[str, Run] = {
            "cold": partial(from_cold, pool, False, *words),
            "read": partial(from_cold, pool, True, *words),
        }
        results = alternate(runs, rounds)
        times = ratio(results["read"], results["cold"])
        taken = [time_text(1e9 / typical(results[run]).rate) for run in runs]
        table.rows.append([name, *taken, f"{times:.2f}", at_most(times, 1.5)])
    return table


def load_expiring(rig: Rig, pool: Path, keys: int) -> float:
    """Returns the one instant at which all of the keys expire."""
    expiry = time.time() + 5 + keys * LOADING_SECONDS_PER_KEY
    output_of(kvcli(pool, "create", "--size", rig.pool_size(7)))
    line = b'{"key":"%%d","value":"12345678","expires_at_ms":%d}\n' % (expiry * 1000)
    with subprocess.Popen(
        kvcli(pool, "load"), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as loader:
        assert loader.stdin is not None
        loader.stdin.writelines(line % number for number in range(keys))
    if loader.returncode != 0 or time.time() > expiry:
        raise BenchError("the expiring keys were not loaded before their time; try fewer --keys")
    return expiry


def worst_wait_ns(rig: Rig, pool: Path, is_cold: bool, words: list[str]) -> int:
    (evict if is_cold else read_whole)(pool)
    server = rig.kvserver(pool.parent, None, redis_listener=True)
    listener = server.address("redis")
    command = kvcli(server.address("tcp"), *words)
    if words[0].isupper():
        command = ["redis-cli", "-e", "-u", listener, *words]
    with Probe(listener) as probe, suppress(subprocess.TimeoutExpired):
        subprocess.run(
            command, stdout=subprocess.DEVNULL, check=True, timeout=LONGEST_COMMAND_SECONDS
        )
    server.kill()
    return probe.worst_ns


def waits_row(name: str, waits_ns: list[int]) -> list[str]:
    return [name, *map(time_text, waits_ns), at_most(max(waits_ns) / 1e6, 50)]


def measure_large_pools(rig: Rig, rounds: int) -> list[Table]:
    keys = 10 * rig.keys
    plain, expiring, expiring_too = (rig.folder("disk") / "pool" for _ in range(3))
    expiry = load_expiring(rig, expiring, keys)
    # Only the first server on a pool finds its keys still to be swept.
    shutil.copyfile(expiring, expiring_too)
    evict(expiring_too)
    load(str(plain), keys, "--size", rig.pool_size(12), "--depth", "1024")
    cold = cold_table(plain, rounds)

    waits = Table("A bystander's worst wait, in one run", ["during", "warm", "cold", "target"])
    for words in (["INFO"], ["SCAN", "0", "MATCH", "none", "COUNT", str(keys)]):
        each = [worst_wait_ns(rig, plain, is_cold, words) for is_cold in (False, True)]
        waits.rows.append(waits_row(f"`{words[0]}`", each))
    for word in ("keys", "check", "dump"):
        each = [worst_wait_ns(rig, plain, is_cold, [word]) for is_cold in (False, True)]
        waits.rows.append(waits_row(f"`kvcli {word}`", each))
    time.sleep(max(expiry - time.time(), 0))
    each = [worst_wait_ns(rig, expiring, False, ["INFO"])]
    each.append(worst_wait_ns(rig, expiring_too, True, ["INFO"]))
    waits.rows.append(waits_row("`INFO`, when all keys have just expired", each))
    return [cold, waits]
