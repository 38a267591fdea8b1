"""What the suites share. test_python.sh names their store in RPKV_TEST_STORE."""

from __future__ import annotations

import os
import time
import unittest
from collections.abc import Callable
from typing import Any

import rpkv

ADDRESS = os.environ["RPKV_TEST_STORE"]
IS_EMBEDDED = "://" not in ADDRESS
PATIENCE_SECONDS = 60


def eventually(is_true: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_true():
        assert time.monotonic() < deadline, "never true"
        time.sleep(0.005)


def increment(db: rpkv.Store, times: int) -> None:
    while times > 0:
        item = db.read(b"counter")
        try:
            db.put(b"counter", b"%d" % (int(item.value) + 1), if_version=item.version)
            times -= 1
        except rpkv.ConflictError:
            continue


class StoreCase(unittest.TestCase):
    """Each test begins with the store empty, and open as `db`."""

    def setUp(self) -> None:
        self.db = self.open()
        self.db.sync()
        self.db.clear()

    def open(self, **options: Any) -> rpkv.Store:
        db = rpkv.open(ADDRESS, timeout=PATIENCE_SECONDS, **options)
        self.addCleanup(db.close)
        return db
