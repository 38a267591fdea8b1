"""One store in several threads and processes."""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import unittest
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import rpkv
from support import ADDRESS, IS_EMBEDDED, PATIENCE_SECONDS, StoreCase, eventually, increment

# The threads run no Python code, so nothing keeps the cursor from being dropped at the exit.
BUSY_AT_EXIT = """
import collections, itertools, rpkv, sys, threading
db = rpkv.open(sys.argv[1])
for _ in range(3):
    puts = itertools.starmap(db.__setitem__, itertools.repeat((b"key", b"")))
    threading.Thread(target=collections.deque, args=(puts, 0), daemon=True).start()
cursor = db.snapshot()
while b"key" not in db:
    pass
"""


def in_child(work: Callable[[], object]) -> int:
    """Returns the exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child != 0:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(PATIENCE_SECONDS)
        work()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


class Threads(StoreCase):
    def test_they_take_turns(self) -> None:
        def work(number: int) -> None:
            key = b"%d" % number
            for size in range(200):
                self.db[key] = key * size
                self.assertEqual(self.db[key], key * size)
                next(self.db.scan())
            increment(self.db, 50)

        self.db[b"counter"] = b"0"
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        self.assertEqual(self.db[b"counter"], b"200")

    @unittest.skipIf(IS_EMBEDDED, "needs a server to stop")
    def test_one_runs_while_another_waits_for_the_server(self) -> None:
        server = int(os.environ["RPKV_TEST_SERVER"])
        db = self.open(reads="served", method="gpspm")
        self.addCleanup(os.kill, server, signal.SIGCONT)
        calls: list[Callable[[bytes, bytes], object]] = [db.__setitem__, db.get, db.put]
        for call in calls:
            os.kill(server, signal.SIGSTOP)
            timer = threading.Timer(0.05, os.kill, (server, signal.SIGCONT))
            timer.start()
            call(b"key", b"")
            timer.join()

    def test_one_of_them_pops_each_value(self) -> None:
        keys = [b"%03d" % number for number in range(200)]
        self.db.update(zip(keys, keys))
        with ThreadPoolExecutor(4) as threads:
            popped = threads.map(lambda _: [self.db.pop(key, b"") for key in keys], range(4))
        self.assertEqual(sorted(value for values in popped for value in values if value), keys)

    def test_one_may_close_it_under_the_others(self) -> None:
        def work() -> None:
            while True:
                self.db[b"key"] = b"value"
                list(self.db.snapshot())

        with ThreadPoolExecutor(3) as threads, self.db:
            workers = [threads.submit(work) for _ in range(3)]
            eventually(lambda: b"key" in self.db)
        for worker in workers:
            self.assertRaisesRegex(rpkv.InvalidError, "closed", worker.result)

    def test_a_value_that_changes_meanwhile_is_stored_undamaged(self) -> None:
        value = bytearray(200_000)
        done = threading.Event()

        def scribble() -> None:
            while not done.is_set():
                value[::4096] = os.urandom(49)

        with ThreadPoolExecutor() as threads:
            threads.submit(scribble)
            try:
                for _ in range(20):
                    self.db[b"key"] = value
                    self.assertEqual(len(self.db[b"key"]), len(value))
            finally:
                done.set()

    def test_the_collector_may_drop_a_cursor_during_any_call(self) -> None:
        self.db[b"key"] = b""
        self.addCleanup(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(1)
        for _ in range(200):
            cycle: list[object] = [self.db.scan()]
            cycle.append(cycle)
            del cycle
            self.db.read_many([b"key"] * 5)
            list(self.db.scan())

    def test_the_interpreter_ends_beside_busy_daemons(self) -> None:
        self.db.close()
        command = [sys.executable, "-c", BUSY_AT_EXIT, ADDRESS]
        subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)


class Processes(StoreCase):
    def test_workers_share_it_however_they_start(self) -> None:
        self.db[b"counter"] = b"0"
        copy = pickle.loads(pickle.dumps(self.db))
        if IS_EMBEDDED:
            self.db.close()
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(2) as workers:
                workers.starmap_async(increment, [(copy, 25)] * 4).get(PATIENCE_SECONDS)
        with copy:
            self.assertEqual(copy[b"counter"], b"300")

    @unittest.skipIf(IS_EMBEDDED, "the parent holds the pool")
    def test_a_child_opens_it_again_even_if_a_thread_was_in_a_call(self) -> None:
        done = threading.Event()

        def write() -> None:
            while not done.is_set():
                self.db[b"parent"] = b""

        self.db[b"counter"] = b"0"
        with ThreadPoolExecutor() as threads:
            writers = [threads.submit(write) for _ in range(2)]
            try:
                statuses = [in_child(lambda: increment(self.db, 1)) for _ in range(10)]
            finally:
                done.set()
        self.assertEqual([writer.result() for writer in writers], [None, None])
        self.assertEqual((statuses, self.db[b"counter"]), ([0] * 10, b"10"))

    def test_cursors_followers_and_names_stay_with_the_parent(self) -> None:
        def child() -> None:
            self.assertRaisesRegex(rpkv.InvalidError, "fork", next, cursor)
            self.assertRaisesRegex(rpkv.InvalidError, "follower belongs", next, follower)
            self.assertRaisesRegex(rpkv.InvalidError, "writer's name", named.get, b"key")
            named.close()

        self.db.keep_history(1 << 20)
        named = self.open(writer_name="parent")
        named[b"first"] = b""
        cursor, follower = named.snapshot(), named.follow()
        self.assertEqual(in_child(child), 0)
        self.assertRaisesRegex(rpkv.InvalidError, "fence", pickle.dumps, named)
        for walk in (cursor, follower):
            self.assertRaisesRegex(rpkv.InvalidError, "pickled", pickle.dumps, walk)
        named[b"second"] = b""
        self.assertEqual((next(cursor).key, next(follower).key), (b"first", b"second"))

    @unittest.skipUnless(ADDRESS.startswith("shm://"), "needs a socket's path")
    def test_a_copy_finds_a_relative_socket_after_a_chdir(self) -> None:
        here = os.getcwd()
        self.addCleanup(os.chdir, here)
        folder, name = os.path.split(ADDRESS.removeprefix("shm://"))
        for address in (f"shm://{name}", f"shm://absent,shm://{name}"):
            os.chdir(folder)
            with rpkv.open(address) as db:
                db[b"key"] = b"value"
                os.chdir(here)
                with pickle.loads(pickle.dumps(db)) as copy:
                    self.assertEqual(copy[b"key"], b"value")

    def test_readers_share_a_pool(self) -> None:
        self.db[b"key"] = b"value"
        self.db.close()
        reader = self.open(read_only=True)
        self.assertEqual(in_child(lambda: self.assertEqual(reader[b"key"], b"value")), 0)

    @unittest.skipUnless(IS_EMBEDDED, "a server takes any number")
    def test_an_append_that_could_not_open_the_pool_leaves_no_hole(self) -> None:
        def child() -> None:
            self.assertRaises(rpkv.BusyError, db.append, b"1", b"")
            self.assertRaisesRegex(rpkv.Error, "hole", db.append, b"2", b"")

        with rpkv.open(ADDRESS, timeout=0.1) as db:
            self.assertEqual(in_child(child), 0)

    @unittest.skipUnless(IS_EMBEDDED, "a server takes any number")
    def test_a_child_is_told_that_its_parent_holds_the_pool(self) -> None:
        def child() -> None:
            self.assertRaisesRegex(rpkv.BusyError, "inherited.*kvserver", db.get, b"key")

        with rpkv.open(ADDRESS, timeout=0.1) as db:
            self.assertEqual(in_child(child), 0)
            db[b"key"] = b""
