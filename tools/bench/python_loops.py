"""One timed loop of rpkv's Python module or of python3-lmdb. Prints its operations a second.

python_module.py runs it in a venv that has both:  STORE FOLDER OPERATION KEYS SECONDS POOL_SIZE
"""

from __future__ import annotations

import importlib
import random
import sys
import time
from collections.abc import Callable, Iterator

import rpkv

VALUE = bytes(100)
KEYS_IN_A_BATCH = 2048

Loop = Callable[[list[bytes]], None]


def rpkv_loops(folder: str, pool_size: int) -> dict[str, Loop]:
    db = rpkv.open(f"{folder}/pool", create=True, pool_size=pool_size)

    def load(keys: list[bytes]) -> None:
        with db.batch() as batch:
            for key in keys:
                batch[key] = VALUE

    def put(keys: list[bytes]) -> None:
        for key in keys:
            db[key] = VALUE

    def get(keys: list[bytes]) -> None:
        for key in keys:
            db[key]

    return {"load": load, "put": put, "get": get}


def lmdb_loops(folder: str, pool_size: int, writemap: bool) -> dict[str, Loop]:
    lmdb = importlib.import_module("lmdb")  # it has no types
    db = lmdb.open(folder, map_size=pool_size, sync=True, metasync=True, writemap=writemap)

    def load(keys: list[bytes]) -> None:
        with db.begin(write=True) as transaction:
            for key in keys:
                transaction.put(key, VALUE)

    def put(keys: list[bytes]) -> None:
        for key in keys:
            with db.begin(write=True) as transaction:
                transaction.put(key, VALUE)

    def get(keys: list[bytes]) -> None:
        for key in keys:
            with db.begin() as transaction:
                transaction.get(key)

    def get_held(keys: list[bytes]) -> None:
        with db.begin() as transaction:
            for key in keys:
                transaction.get(key)

    return {"load": load, "put": put, "get": get, "get-held": get_held}


def key_of(number: int) -> bytes:
    return b"user%012d" % number


def all_keys(count: int) -> Iterator[list[bytes]]:
    for first in range(0, count, KEYS_IN_A_BATCH):
        yield list(map(key_of, range(first, min(first + KEYS_IN_A_BATCH, count))))


def random_keys(count: int) -> Iterator[list[bytes]]:
    chance = random.Random(1)
    while True:
        yield [key_of(chance.randrange(count)) for _ in range(256)]


def rate_of(loop: Loop, groups: Iterator[list[bytes]], seconds: float) -> float:
    """Making the keys is not timed."""
    operations, spent = 0, 0.0
    for keys in groups:
        began = time.perf_counter()
        loop(keys)
        spent += time.perf_counter() - began
        operations += len(keys)
        if spent >= seconds:
            break
    return operations / spent


def main(store: str, folder: str, operation: str, keys: str, seconds: str, pool_size: str) -> None:
    if store == "rpkv":
        loops = rpkv_loops(folder, int(pool_size))
    else:
        loops = lmdb_loops(folder, int(pool_size), store == "lmdb-writemap")
    if operation == "load":
        print(rate_of(loops["load"], all_keys(int(keys)), float("inf")))
        return
    # So that neither pays for its first touch of a page.
    rate_of(loops["get"], all_keys(int(keys)), float("inf"))
    print(rate_of(loops[operation], random_keys(int(keys)), float(seconds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
