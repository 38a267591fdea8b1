"""Opening, and what only a pool of one's own can show. It works in the current folder."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import rpkv

SMALLEST = 64 << 20

KILLED_WRITER = """
import os, rpkv, sys
db = rpkv.open(sys.argv[1])
db[b"put"] = b"1"
db.append(b"appended", b"2")
os.kill(os.getpid(), 9)
"""


class Pools(unittest.TestCase):
    def setUp(self) -> None:
        self.path = Path("test.pool")
        self.addCleanup(self.path.unlink, missing_ok=True)

    def create(self, **options: Any) -> rpkv.Store:
        db = rpkv.open(self.path, True, pool_size=SMALLEST, **options)
        self.addCleanup(db.close)
        return db

    def test_bad_openings_are_errors_and_make_nothing(self) -> None:
        self.assertRaisesRegex(rpkv.SystemFailureError, "test.pool", rpkv.open, self.path)
        bad: list[dict[str, Any]] = [{"method": "fast"}, {"timeout": 0}, {"writer_name": ""}]
        bad += [{"pool_size": size} for size in (1, -1, "64M")] + [{"read_only": True}]
        for options in bad:
            self.assertRaises(rpkv.Error, rpkv.open, self.path, True, **options)
        for address in ("", "a\0b", "localhost:7204", "ftp://localhost", 5):
            self.assertRaises(rpkv.Error, rpkv.open, address, True)
        self.assertFalse(self.path.exists())
        self.path.write_text("no pool")
        self.assertRaises(rpkv.CorruptError, rpkv.open, self.path)

    def test_writes_survive_a_kill(self) -> None:
        self.create().close()
        writer = subprocess.run([sys.executable, "-c", KILLED_WRITER, self.path])
        self.assertEqual(writer.returncode, -signal.SIGKILL)
        self.assertEqual(self.create(), {b"put": b"1", b"appended": b"2"})

    def test_a_full_pool_grows(self) -> None:
        db = self.create(background_thread=True)
        with self.assertRaises(rpkv.FullError):
            for number in range(100):
                db[b"%d" % number] = bytes(1 << 20)
        db.grow(2 * SMALLEST)
        db[b"more"] = bytes(1 << 20)

    def test_a_copy_finds_it_after_a_chdir(self) -> None:
        db = self.create()
        db[b"key"] = b"value"
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir("/")
        self.assertEqual(pickle.loads(pickle.dumps(db))[b"key"], b"value")

    def test_a_waiting_call_holds_no_gil(self) -> None:
        """The writer can open only once this thread has run, and closed the reader."""
        self.create().close()
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(100)
        with ThreadPoolExecutor() as threads, rpkv.open(self.path, read_only=True):
            writer = threads.submit(rpkv.open, self.path, timeout=60)
        writer.result().close()

    def test_damage_names_its_key_and_a_walk_goes_on(self) -> None:
        marker = b"a value that is about to be damaged"
        with self.create() as db:
            db.update({b"a": b"", b"b": marker, b"c": b""})
        offset = self.path.read_bytes().index(marker)
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(b"A")
        db = self.create()
        cursor = db.scan()
        self.assertEqual(next(cursor).key, b"a")
        calls: list[Callable[[bytes], object]] = [db.get, db.read, lambda _: next(cursor)]
        calls.append(lambda key: db.get_into(key, bytearray(100)))
        for call in calls:
            with self.assertRaises(rpkv.CorruptError) as caught:
                call(b"b")
            self.assertEqual(caught.exception.key, b"b")
        self.assertEqual([item.key for item in cursor], [b"c"])
