"""Every store under measurement, loaded when a run first needs it."""

from __future__ import annotations

import shutil
from functools import cache, partial

from measure import Run, Sample, load, operate
from rig import Rig, Server

LOADING = ("--depth", "256")
# Reading the clock would be a large share of these operations, for rpkv and its peers alike.
SAMPLED = ("--sample", "16")


@cache
def kvserver(rig: Rig, medium: str, wait: str) -> Server:
    folder = rig.folder(medium)
    server = rig.kvserver(folder, rig.pool_size(10), "--wait", wait, prefault=medium == "tmpfs")
    load(server.address("tcp"), rig.keys, *LOADING)
    return server


@cache
def redis(rig: Rig, medium: str) -> Server:
    # A rewrite in the background would slow Redis, and then the run that follows it.
    server = rig.redis(rig.folder(medium), "--auto-aof-rewrite-percentage", "0")
    load(server.addresses[0], rig.keys, *LOADING)
    return server


@cache
def embedded_peer(rig: Rig, name: str, medium: str) -> str:
    address = f"{name}:{rig.folder(medium)}"
    load(address, rig.keys, "--depth", "4096")
    return address


@cache
def crowded_pool(rig: Rig) -> str:
    """Three quarters of it are live, and it has been written over until the cleaner runs."""
    pool = str(rig.folder("tmpfs") / "pool")
    load(pool, rig.keys, "--size", rig.pool_size(1 / 0.75), *LOADING)
    for _ in range(2):
        operate(rig, pool, "put", *LOADING)
    return pool


def embedded(rig: Rig, medium: str, operation: str, *options: str) -> Sample:
    """In a new pool that the run does not fill."""
    folder = rig.folder(medium)
    pool = str(folder / "pool")
    try:
        load(pool, rig.keys, "--size", rig.pool_size(6 if operation == "put" else 2), *LOADING)
        limit = ["-p", f"operationcount={rig.keys * 4}"] if operation == "put" else []
        return operate(rig, pool, operation, *limit, *options, prefault=medium == "tmpfs")
    finally:
        shutil.rmtree(folder)


def inserting(rig: Rig, peer: str, *options: str) -> Sample:
    """Into an empty store, so that its table or tree grows; the keys come in no order."""
    folder = rig.folder("tmpfs")
    address = f"{peer}:{folder}" if peer else str(folder / "pool")
    sized = ["--size", rig.pool_size(2), "-p", "insertorder=hashed"]
    try:
        return load(address, rig.keys, *sized, *SAMPLED, *options, prefault=True)
    finally:
        shutil.rmtree(folder)


def crowded(rig: Rig, *options: str) -> Sample:
    return operate(rig, crowded_pool(rig), "put", *SAMPLED, *options, prefault=True)


def served(rig: Rig, scheme: str, medium: str, wait: str, operation: str, *options: str) -> Sample:
    address = kvserver(rig, medium, wait).address(scheme)
    return operate(rig, address, operation, "--wait", wait, *options)


def by_redis(rig: Rig, listener: int, medium: str, operation: str, *options: str) -> Sample:
    return operate(rig, redis(rig, medium).addresses[listener], operation, *options)


def by_peer(rig: Rig, name: str, medium: str, operation: str) -> Sample:
    return operate(rig, embedded_peer(rig, name, medium), operation, *SAMPLED)


def floor(rig: Rig, name: str, medium: str, *options: str) -> Sample:
    return operate(rig, f"{name}:{rig.parents[medium]}", "put", *options)


SHAPES = {
    "": (),
    ", depth 64": ("--depth", "64"),
    ", 16 connections": ("--connections", "16"),
}
THREADS: dict[str, tuple[str, ...]] = {"": (), ", with a thread": ("--background-thread",)}


def embedded_runs(rig: Rig) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for medium, operation in (("tmpfs", "put"), ("tmpfs", "get"), ("disk", "put")):
        case = f"{operation}, {medium}"
        run = partial(embedded, rig, medium, operation, *SAMPLED)
        runs[f"embedded {case}"] = run
        runs[f"embedded {case}, 2 threads"] = partial(run, "-threads", "2")
        runs[f"LMDB {case}"] = partial(by_peer, rig, "lmdb", medium, operation)
        runs[f"RocksDB {case}"] = partial(by_peer, rig, "rocksdb", medium, operation)
    for suffix, options in THREADS.items():
        runs[f"embedded put, 75% live{suffix}"] = partial(crowded, rig, *options)
        runs[f"embedded insert, tmpfs{suffix}"] = partial(inserting, rig, "", *options)
    runs["LMDB insert, tmpfs"] = partial(inserting, rig, "lmdb")
    runs["bare flush"] = partial(floor, rig, "bare-flush", "tmpfs", *SAMPLED)
    runs["kvbench alone"] = partial(operate, rig, "null:", "get", *SAMPLED)
    return runs


def served_runs(rig: Rig) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for shape, options in SHAPES.items():
        for medium, operation in (("tmpfs", "put"), ("tmpfs", "get"), ("disk", "put")):
            case = f"{operation}, {medium}{shape}"
            for wait, suffix in (("adaptive", ""), ("sleep", ", sleeping")):
                runs[f"tcp {case}{suffix}"] = partial(
                    served, rig, "tcp", medium, wait, operation, *options
                )
            runs[f"Redis {case}"] = partial(by_redis, rig, 0, medium, operation, *options)
        runs[f"bare socket{shape}"] = partial(floor, rig, "bare-socket", "tmpfs", *options)
        runs[f"bare sync{shape}"] = partial(floor, rig, "bare-sync", "disk", *options)
    for wait, suffix in (("adaptive", ""), ("sleep", ", sleeping")):
        runs[f"shm put{suffix}"] = partial(served, rig, "shm", "tmpfs", wait, "put")
    by_shm = partial(served, rig, "shm", "tmpfs", "adaptive")
    runs["shm append"] = partial(by_shm, "put", "--append", *SAMPLED)
    runs["shm one-sided get"] = partial(by_shm, "get", "--warm", *SAMPLED)
    runs["Redis put, Unix socket"] = partial(by_redis, rig, 1, "tmpfs", "put")
    return runs
