"""Ranges, snapshots and following."""

from __future__ import annotations

import random
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import rpkv
from support import ADDRESS, PATIENCE_SECONDS, StoreCase

ENDLESS_FOLLOWER = """
import rpkv, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
with rpkv.open(sys.argv[1]) as db:
    follower = db.follow()
    try:
        print(flush=True)
        next(follower)
    except KeyboardInterrupt:
        db[b"after"] = b"Ctrl-C"
        print(next(follower).value.decode())
"""


class Ranges(StoreCase):
    def test_they_agree_with_a_sorted_list(self) -> None:
        chance = random.Random(3)

        def word(longest: int) -> bytes:
            return bytes(chance.choices(b"\0ab\xff", k=chance.randint(0, longest)))

        model = {word(4): word(9) for _ in range(200)}
        self.db.update(model)
        for number in range(300):
            prefix, limit = word(2), chance.choice([None, None, 0, 1, 5])
            start, stop = (chance.choice([None, word(3)]) for _ in range(2))
            reverse = chance.random() < 0.5
            keys = [key for key in sorted(model) if key.startswith(prefix)]
            keys = [key for key in keys if key >= (start or b"") and (stop is None or key < stop)]
            expected = (keys[::-1] if reverse else keys)[:limit]
            items = self.db.scan(prefix, start=start, stop=stop, reverse=reverse, limit=limit)
            self.assertEqual([item[:2] for item in items], [(key, model[key]) for key in expected])
            found = self.db.scan_keys(prefix, start=start, stop=stop, reverse=reverse, limit=limit)
            self.assertEqual(list(found), expected)
            if number % 20 == 0 and prefix:
                deleted = self.db.delete_range(prefix, start=start, stop=stop, limit=limit)
                self.assertEqual(deleted, len([model.pop(key) for key in keys[:limit]]))
        self.assertRaisesRegex(rpkv.InvalidError, "clear", self.db.delete_range)
        self.assertEqual(self.db, model)

    def test_a_snapshot_ignores_later_writes(self) -> None:
        self.db.update({b"a1": b"old", b"a2": b"old", b"b": b""})
        with self.db.snapshot(b"a") as snapshot:
            self.db[b"a1"] = self.db[b"a3"] = b"new"
            self.assertEqual(dict(item[:2] for item in snapshot), {b"a1": b"old", b"a2": b"old"})

    def test_a_dropped_snapshot_frees_its_place(self) -> None:
        held = [self.db.snapshot() for _ in range(8)]
        self.assertRaises(rpkv.BusyError, self.db.snapshot)
        held.pop()
        self.db.snapshot().close()

    def test_a_cursor_keeps_its_store_open_but_does_not_outlast_a_close(self) -> None:
        self.db.update({b"a": b"", b"b": b""})
        self.assertEqual(list(rpkv.open(ADDRESS).scan_keys()), [b"a", b"b"])
        begun, snapshot, ended = self.db.scan(), self.db.snapshot(), self.db.scan()
        next(begun)
        list(ended)
        self.db.close()
        self.assertRaisesRegex(rpkv.InvalidError, "closed", next, begun)
        self.assertRaisesRegex(rpkv.InvalidError, "closed", next, snapshot)
        self.assertEqual(list(ended), [])


class Following(StoreCase):
    def setUp(self) -> None:
        super().setUp()
        self.db.keep_history(1 << 20)

    def test_it_gives_each_change_and_resumes(self) -> None:
        self.db.append(b"log/0", b"before")
        with self.db.follow(b"log/") as follower:
            self.assertIsNone(follower.poll())
            self.assertIsNone(follower.poll(0.01))
            first = self.db.put(b"log/1", b"", expires_at=2**32)
            self.db[b"other"] = b""
            with self.db.batch() as batch:
                batch[b"log/2"] = b"two"
                del batch[b"log/1"]
            self.assertEqual(next(follower), rpkv.Event(b"log/1", b"", first, 2**32, False))
            self.assertEqual(next(follower), (b"log/2", b"two", batch.version, None, True))
        resumed = self.db.follow(b"log/", after=follower.position)
        self.assertEqual(next(resumed).key, b"log/2")
        self.assertEqual(next(resumed), (b"log/1", None, batch.version, None, False))

    def test_it_continues_a_snapshot(self) -> None:
        snapshot = self.db.snapshot()
        self.db[b"later"] = b""
        self.assertEqual(list(snapshot), [])
        self.assertEqual(next(self.db.follow(after=snapshot.position)).key, b"later")

    def test_it_needs_history(self) -> None:
        self.assertRaises(rpkv.HistoryLostError, self.db.follow, after=2**62)
        self.db.keep_history(0)
        self.assertRaises(rpkv.UnsupportedError, self.db.follow)

    def test_its_descriptor_announces_a_change(self) -> None:
        follower = self.db.follow()
        self.assertIsNone(follower.poll())
        self.assertGreater(follower.fileno(), 2)
        self.db[b"key"] = b""
        self.assertTrue(select.select([follower], [], [], PATIENCE_SECONDS)[0])

    def test_it_does_not_fence_a_named_writer(self) -> None:
        writer = self.open(writer_name="followed")
        follower = writer.follow()
        writer[b"key"] = b""
        self.assertEqual(next(follower).key, b"key")

    def test_it_waits_beside_a_writer_and_ends_with_its_store(self) -> None:
        follower = self.db.follow()
        with ThreadPoolExecutor() as threads, self.db:
            first = threads.submit(follower.__next__)
            self.db[b"key"] = b""
            self.assertEqual(first.result(PATIENCE_SECONDS).key, b"key")
            rest = threads.submit(lambda: list(follower))
        self.assertEqual(rest.result(), [])

    def test_an_interruption_loses_no_change(self) -> None:
        def interrupt(*_: object) -> None:
            raise InterruptedError

        def signal_and_write(value: bytes) -> None:
            time.sleep(0.01)
            signal.pthread_kill(waiter, signal.SIGUSR1)
            self.db[b"key"] = value

        self.addCleanup(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, interrupt))
        waiter = threading.get_ident()
        follower = self.db.follow()
        for value in (b"1", b"2", b"3"):
            before = follower.position
            with ThreadPoolExecutor() as threads, self.assertRaises(InterruptedError):
                threads.submit(signal_and_write, value)
                next(follower)
            self.assertEqual(follower.position, before)
            event = follower.poll(5)
            self.assertEqual(event and event.value, value)

    def test_ctrl_c_interrupts_it(self) -> None:
        self.db.close()
        command = [sys.executable, "-c", ENDLESS_FOLLOWER, ADDRESS]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            try:
                assert child.stdout is not None
                child.stdout.readline()
                self.assertRaises(subprocess.TimeoutExpired, child.wait, 0.1)
                child.send_signal(signal.SIGINT)
                self.assertEqual(child.communicate(timeout=PATIENCE_SECONDS)[0], b"Ctrl-C\n")
            finally:
                child.kill()
