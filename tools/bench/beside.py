"""What one client's work costs another: a writer's syncs, and replies that are read late."""

from __future__ import annotations

import resource
import selectors
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from measure import Run, Sample, alternate, load, operate, tail_ratio, typical
from probe import Probe, connect, request
from rig import PATIENCE_SECONDS, BenchError, Rig, Server
from table import Table, at_most, rate_of, size_text, time_text

LATE_READERS = 1000
LATE_BY_SECONDS = 1
VALUE_BYTES = 1 << 20
VALUES_EACH = 4


def get_beside_writer(rig: Rig, address: str) -> Sample:
    """The clients sleep, since two cores would not hold them and the server's two threads."""
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(operate, rig, address, "put", "--wait", "sleep")
        reader = operate(rig, address, "get", "--wait", "sleep")
        return replace(reader, others_rate=writer.result().rate)


def measure_get_beside_writer(rig: Rig, rounds: int) -> Table:
    servers = {
        "rpkv": rig.kvserver(rig.folder("disk"), rig.pool_size(3)),
        "Redis": rig.redis(rig.folder("disk"), "--auto-aof-rewrite-percentage", "0"),
    }
    runs: dict[str, Run] = {}
    for name, server in servers.items():
        load(server.addresses[0], rig.keys, "--depth", "256")
        operate(rig, server.addresses[0], "get", "--depth", "256")
        runs[f"{name} alone"] = partial(operate, rig, server.addresses[0], "get", "--wait", "sleep")
        runs[name] = partial(get_beside_writer, rig, server.addresses[0])
    results = alternate(runs, rounds)
    header = ["store", "p99 alone", "p99 beside it", "ratio", "target", "gets/s", "puts/s"]
    table = Table("A cached get beside a writer, on a disk", header)
    for name in servers:
        alone, beside = results[f"{name} alone"], results[name]
        times = tail_ratio(beside, alone, "99")
        row = [name, *(time_text(typical(each).percentiles_ns["99"]) for each in (alone, beside))]
        row += [f"{times:.1f}", at_most(times, 3) if name == "rpkv" else "", rate_of(beside)]
        table.rows.append([*row, rate_of([Sample(each.others_rate) for each in beside])])
    return table


def read_replies(server: Server, clients: list[socket.socket]) -> tuple[int, float]:
    """Returns how many clients got all of their reply, and the most memory seen meanwhile."""
    whole = len(request(*[bytes(VALUE_BYTES)] * VALUES_EACH))
    lacking = dict.fromkeys(clients, whole)
    scratch = bytearray(VALUE_BYTES)
    deadline = time.monotonic() + PATIENCE_SECONDS
    peak_bytes = next_look = 0.0
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client, selectors.EVENT_READ, client)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise BenchError("the late readers were neither served nor dropped")
            if time.monotonic() > next_look:
                peak_bytes = max(peak_bytes, server.private_bytes())
                next_look = time.monotonic() + 0.1
            for key, _ in selector.select(1):
                try:
                    received = key.data.recv_into(scratch)
                except ConnectionError:
                    received = 0
                lacking[key.data] -= received
                if received == 0 or lacking[key.data] == 0:
                    selector.unregister(key.data)
    return list(lacking.values()).count(0), peak_bytes


def late_readers_row(rig: Rig, budget_mib: int) -> list[str]:
    budget = ["--max-memory", f"{budget_mib}M"]
    server = rig.kvserver(rig.folder("tmpfs"), "64M", *budget, redis_listener=True)
    address = server.address("redis")
    with connect(address) as writer:
        writer.sendall(request(b"SET", b"large", bytes(VALUE_BYTES)))
        writer.recv(16)
    clients = [connect(address) for _ in range(LATE_READERS)]
    with Probe(address) as probe:
        for client in clients:
            client.sendall(request(b"MGET", *[b"large"] * VALUES_EACH))
        time.sleep(LATE_BY_SECONDS)
    served, peak_bytes = read_replies(server, clients)
    for client in clients:
        client.close()
    server.kill()
    over_mib = peak_bytes / 2**20 - budget_mib
    row = [f"{budget_mib}M", size_text(peak_bytes), f"{over_mib:+.0f} MiB", at_most(over_mib, 64)]
    return [*row, f"{served:,} of {LATE_READERS:,}", time_text(probe.worst_ns)]


def measure_late_readers(rig: Rig, rounds: int) -> Table:
    del rounds  # memory does not drift as speed does
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    header = ["budget", "server's DRAM", "over the budget", "target", "served", "another's wait"]
    table = Table("Late readers, each asking for 4 MiB", header)
    table.rows = [late_readers_row(rig, budget_mib) for budget_mib in (16, 256)]
    return table
