"""Groups of two on tmpfs: puts beside replicated peers, appends, failing over, and catching up."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from large_pools import kvcli
from measure import Run, Sample, alternate, load, operate, ratio
from rig import BUILD, PATIENCE_SECONDS, BenchError, Rig, Server, free_port, output_of
from table import Table, at_most, cpu_of, rate_of, ratio_text, time_text

GAP_ALLOWANCE_MS = 300


def wait_for(what: str, is_true: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_true():
        if time.monotonic() > deadline:
            raise BenchError(f"waited in vain for {what}")
        time.sleep(0.02)


def is_etcd_leader(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("POST", "/v3/maintenance/status", "{}")
        status = json.load(connection.getresponse())
        return bool(status.get("leader") == status["header"]["member_id"])
    except (OSError, KeyError):
        return False
    finally:
        connection.close()


def start_etcd(rig: Rig, nodes: int) -> tuple[int, list[Server]]:
    """Returns its leader's port."""
    folder = rig.folder("tmpfs")
    ports = [(free_port(), free_port()) for _ in range(nodes)]
    cluster = ",".join(f"n{port}=http://127.0.0.1:{peer}" for port, peer in ports)
    servers = []
    for port, peer in ports:
        command = ["etcd", "--name", f"n{port}", "--data-dir", f"{folder}/{port}"]
        command += ["--initial-cluster", cluster]
        for option in ("--listen-client-urls", "--advertise-client-urls"):
            command += [option, f"http://127.0.0.1:{port}"]
        for option in ("--listen-peer-urls", "--initial-advertise-peer-urls"):
            command += [option, f"http://127.0.0.1:{peer}"]
        process = subprocess.Popen(
            command, stderr=subprocess.DEVNULL, text=True, start_new_session=True
        )
        rig.processes.append(process)
        servers.append(Server(process, []))
    wait_for("etcd", lambda: any(is_etcd_leader(port) for port, _ in ports))
    return next(port for port, _ in ports if is_etcd_leader(port)), servers


class Group:
    def __init__(
        self, rig: Rig, etcd_port: int, size: str, *options: str, scheme: str = "tcp"
    ) -> None:
        self.rig = rig
        self.scheme = scheme
        self.size = size
        self.options = ["--etcd", f"http://127.0.0.1:{etcd_port}", *options]
        self.options += ["--group", f"g{free_port()}"]
        self.folders: dict[str, Path] = {}
        self.members: dict[str, Server] = {}

    def start(self, name: str, *options: str) -> None:
        if name not in self.folders:
            self.folders[name] = self.rig.folder("tmpfs")
        if self.scheme == "shm":
            options += ("--advertise", f"shm://{self.folders[name]}/socket")
        self.members[name] = self.rig.kvserver(
            self.folders[name], self.size, *self.options, "--member", name, *options, prefault=True
        )

    def address(self) -> str:
        return ",".join(member.address(self.scheme) for member in self.members.values())

    def named(self, role: str) -> list[str]:
        members = json.loads(output_of(kvcli(self.address(), "group", "--json")))["members"]
        return [member["name"] for member in members if member["role"] == role]

    def await_sync(self) -> None:
        wait_for("the members", lambda: len(self.named("in-sync")) == len(self.members) - 1)

    def close(self) -> None:
        for name, member in self.members.items():
            member.kill()
            shutil.rmtree(self.folders[name])


def cpu_ns_of(servers: list[Server]) -> float:
    tasks = (Path(f"/proc/{server.process.pid}/task") for server in servers)
    files = (file for task in tasks for file in task.glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files)


def on_servers(servers: list[Server], run: Run) -> Sample:
    """With the CPU time of all of them, where a driver knows only one's."""
    before = cpu_ns_of(servers)
    sample = run()
    return replace(sample, server_cpu_ns=(cpu_ns_of(servers) - before) / sample.operations)


def confine(servers: list[Server], cores: set[int]) -> None:
    for server in servers:
        for task in Path(f"/proc/{server.process.pid}/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(task.name), cores)


def with_backup_apart(primary: Server, backup: Server, run: Run) -> Sample:
    """The backup has a core to itself. The client, a child of this process, shares the other."""
    cores = os.sched_getaffinity(0)
    confine([backup], {max(cores)})
    confine([primary], {min(cores)})
    os.sched_setaffinity(0, {min(cores)})
    try:
        return run()
    finally:
        os.sched_setaffinity(0, cores)
        confine([primary, backup], cores)


def has_replica(address: str) -> bool:
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as connection:
        connection.sendall(b"INFO replication\r\n")
        return b"state=online" in connection.recv(4096)


def redis_with_replica(rig: Rig) -> list[Server]:
    options = ["--auto-aof-rewrite-percentage", "0", "--repl-diskless-sync-delay", "0"]
    primary = rig.redis(rig.folder("tmpfs"), *options)
    port = primary.addresses[0].rpartition(":")[2]
    replica = rig.redis(rig.folder("tmpfs"), *options, "--replicaof", "127.0.0.1", port)
    wait_for("Redis's replica", partial(has_replica, primary.addresses[0]))
    load(primary.addresses[0], rig.keys, "--depth", "256")
    return [primary, replica]


def puts_table(rig: Rig, rounds: int, etcd_port: int) -> Table:
    group = Group(rig, etcd_port, rig.pool_size(6))
    group.start("a", "--bootstrap")
    group.start("b")
    group.await_sync()
    members = list(group.members.values())
    alone = rig.kvserver(rig.folder("tmpfs"), rig.pool_size(6), prefault=True)
    for address in (group.address(), alone.address("tcp")):
        load(address, rig.keys, "--depth", "256")
    redis = redis_with_replica(rig)
    peer_port, etcd = start_etcd(rig, 3)

    def put(servers: list[Server], address: str, *options: str) -> Run:
        return partial(on_servers, servers, partial(operate, rig, address, "put", *options))

    sleeping = put(members, group.address(), "--depth", "64", "--wait", "sleep")
    runs: dict[str, Run] = {
        "group": put(members, group.address()),
        "Redis, a replica, WAIT 1": put(redis, redis[0].addresses[0].replace(":", "-wait:", 1)),
        "etcd, three nodes": put(etcd, f"etcd:127.0.0.1:{peer_port}"),
        "group, depth 64, placed": partial(with_backup_apart, members[0], members[1], sleeping),
        "one server, depth 64": put([alone], alone.address("tcp"), "--depth", "64"),
        "group, depth 64, not placed": put(members, group.address(), "--depth", "64"),
    }
    # With more processes than cores, runs scatter widely.
    results = alternate(runs, 3 * rounds)
    for server in (alone, *redis, *etcd):
        server.kill()
    group.close()
    header = ["case", "ops/s", "CPU/op", "against", "ops/s", "CPU/op", "ratio", "target"]
    table = Table("Replicated puts", header)
    for ours, theirs, target in (
        ("group", "Redis, a replica, WAIT 1", 1.5),
        ("group", "etcd, three nodes", 8),
        ("group, depth 64, placed", "one server, depth 64", 0.5),
        ("group, depth 64, not placed", "one server, depth 64", None),
    ):
        row = [ours, rate_of(results[ours]), cpu_of(results[ours])]
        row += [theirs, rate_of(results[theirs]), cpu_of(results[theirs])]
        table.rows.append(row + ratio_text(ratio(results[ours], results[theirs]), target))
    return table


def appends_table(rig: Rig, rounds: int, etcd_port: int) -> Table:
    group = Group(rig, etcd_port, rig.pool_size(6), scheme="shm")
    group.start("a", "--bootstrap")
    group.start("b")
    group.await_sync()
    alone = rig.kvserver(rig.folder("tmpfs"), rig.pool_size(6), prefault=True)
    runs = {}
    for name, servers, address in (
        ("one server", [alone], alone.address("shm")),
        ("group", list(group.members.values()), group.address()),
    ):
        load(address, rig.keys, "--depth", "256")
        append = partial(operate, rig, address, "put", "--append", "--method", "apm")
        runs[name] = partial(on_servers, servers, append)
    results = alternate(runs, rounds)
    alone.kill()
    group.close()

    def percentile_ns(name: str, which: str) -> float:
        return statistics.median(sample.percentiles_ns[which] for sample in results[name])

    percentiles = ["50", "99", "99.9"]
    header = ["over shm://", "ops/s", "CPU/op", "p50", "p99", "p99.9", "median's ratio", "target"]
    table = Table("Replicated appends", header)
    for name, samples in results.items():
        times = percentile_ns(name, "50") / percentile_ns("one server", "50")
        row = [name, rate_of(samples), cpu_of(samples)]
        row += [time_text(percentile_ns(name, which)) for which in percentiles]
        row += [f"{times:.2f}x", at_most(times, 2.2)] if name == "group" else ["", ""]
        table.rows.append(row)
    return table


def gap_at_failover(group: Group, failover_ms: int, blow: signal.Signals) -> float:
    primary = group.named("primary")[0]
    command = [str(BUILD / "bench" / "write_gap"), group.address()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout is not None
        writer.stdout.readline()
        time.sleep(0.2)
        os.kill(group.members[primary].process.pid, blow)
        time.sleep(failover_ms / 1000 + 1)
        gap_ns = float(writer.communicate()[0])
    group.members[primary].kill()
    group.start(primary)
    group.await_sync()
    return gap_ns


def catching_up_row(rig: Rig, group: Group, keys: int) -> list[str]:
    """Both make their new pool, and read the same server."""
    folder = rig.folder("tmpfs")
    began = time.monotonic()
    output_of(kvcli(group.address(), "copy", str(folder / "pool")))
    copying = time.monotonic() - began
    shutil.rmtree(folder)
    began = time.monotonic()
    group.start("b")
    group.await_sync()
    joining = time.monotonic() - began
    figure = f"{time_text(joining * 1e9)}, or {copying / joining:.2f} of kvcli copy's rate"
    return [f"catching up, {keys:,} keys", figure, ratio_text(copying / joining, 0.5)[1]]


def recovery_table(rig: Rig, rounds: int, etcd_port: int) -> Table:
    table = Table("Failing over and catching up", ["case", "figure", "target"])
    for keys, failover_ms in ((1000, 1000), (1000, 200), (10 * rig.keys, 200)):
        options = ["--min-copies", "1", "--failover-after", f"{failover_ms}ms"]
        group = Group(rig, etcd_port, rig.pool_size(14 if keys > 1000 else 1), *options)
        group.start("a", "--bootstrap")
        load(group.address(), keys, "--depth", "1024")
        row = catching_up_row(rig, group, keys)
        for name, blow in (("killed", signal.SIGKILL), ("paused", signal.SIGSTOP)):
            gaps = [gap_at_failover(group, failover_ms, blow) for _ in range(rounds)]
            gap_ns = statistics.median(gaps)
            case = f"the gap, {keys:,} keys, {failover_ms} ms, {name}"
            limit = at_most(gap_ns / 1e6, failover_ms + GAP_ALLOWANCE_MS)
            table.rows.append([case, time_text(gap_ns), limit])
        group.close()
    table.rows.append(row)
    return table


def measure_groups(rig: Rig, rounds: int) -> list[Table]:
    etcd_port, _ = start_etcd(rig, 1)
    tables = (puts_table, appends_table, recovery_table)
    return [table(rig, rounds, etcd_port) for table in tables]
