"""The store as a mapping, and the buffers that it takes."""

from __future__ import annotations

import array
import ctypes
import mmap
import pickle
import random
import sys
from collections.abc import Callable, MutableMapping
from typing import Any

import rpkv
from support import StoreCase


def outcome(call: Callable[..., object], *arguments: bytes) -> object:
    try:
        return call(*arguments)
    except KeyError as error:
        return error.args


class Mapping(StoreCase):
    def test_it_agrees_with_a_dict(self) -> None:
        chance = random.Random(1)
        model: dict[bytes, bytes] = {}
        keys = [b"", b"\0", b"k" * rpkv.MAX_KEY, *(chance.randbytes(8) for _ in range(40))]
        unary = ["__getitem__", "__delitem__", "__contains__", "get", "pop"]
        binary = ["__setitem__", "__setitem__", "setdefault", "get", "pop"]
        for _ in range(3000):
            arguments = [chance.choice(keys), chance.randbytes(chance.choice([0, 1, 100, 5000]))]
            del arguments[chance.randint(1, 2) :]
            name = chance.choice(unary if len(arguments) == 1 else binary)
            expected = outcome(getattr(model, name), *arguments)
            self.assertEqual(outcome(getattr(self.db, name), *arguments), expected, name)
        self.assertIsInstance(self.db, MutableMapping)
        self.assertEqual(self.db, model)
        self.assertEqual(len(self.db), len(model))
        self.assertEqual(sorted(self.db), sorted(model))
        self.assertEqual(sorted(self.db.values()), sorted(model.values()))
        self.assertEqual(self.db.get(b"absent", default=7), 7)
        self.assertEqual([self.db.popitem() for _ in model], sorted(model.items()))
        self.assertRaises(KeyError, self.db.popitem)
        self.assertFalse(self.db)

    def test_keys_may_be_deleted_during_a_walk(self) -> None:
        self.db.update({b"%d" % number: b"" for number in range(300)})
        for key, _ in self.db.items():
            del self.db[key]
        self.assertEqual(list(self.db), [])

    def test_any_buffer_is_a_key_or_a_value(self) -> None:
        mapped = mmap.mmap(-1, 4096)
        buffers: list[Any] = [
            bytearray(b"ab"),
            memoryview(b"abcdef")[::2],
            memoryview(b"abc")[::-1],
        ]
        buffers += [array.array("I", [1, 2]), mapped, (ctypes.c_int * 2 * 3)(), bytearray()]
        writes: list[Callable[[Any, Any], object]] = [self.db.__setitem__, self.db.put]
        for buffer in buffers:
            plain = bytes(memoryview(buffer))
            for write in (*writes, self.db.append):
                write(buffer, buffer)
                self.assertEqual((self.db[buffer], self.db[plain]), (plain, plain))
                del self.db[buffer]
        # This fails while anything still borrows it.
        mapped.close()

    def test_other_types_are_refused_with_the_remedy(self) -> None:
        db: Any = self.db
        db[b"key"] = b"value"
        calls = [db.get, db.__getitem__, db.__delitem__, db.__contains__, db.read, db.delete]
        calls += [db.scan, db.follow, lambda key: db.read_many([key])]
        for write in (db.__setitem__, db.put, db.batch().put):
            calls += [lambda key, write=write: write(key, b"")]
            calls += [lambda value, write=write: write(b"key", value)]
        for call in calls:
            self.assertRaisesRegex(TypeError, "not str; encode it", call, "key")
            self.assertRaisesRegex(rpkv.Error, "not int", call, 5)
            self.assertRaisesRegex(TypeError, "not NoneType", call, None)
        self.assertRaisesRegex(rpkv.ArgumentTypeError, "iterable", db.read_many, None)
        self.assertEqual(db, {b"key": b"value"})

    def test_a_closed_buffer_is_an_error(self) -> None:
        with mmap.mmap(-1, 4096) as closed:
            pass
        calls: list[Callable[[bytes, mmap.mmap], object]] = [self.db.put, self.db.get_into]
        for call in calls:
            self.assertRaisesRegex(rpkv.InvalidError, "mmap closed", call, b"key", closed)

    def test_limits_are_errors(self) -> None:
        largest = bytes(self.db.stats()["max_value"])
        self.db[b"large"] = largest
        self.assertEqual(self.db[b"large"], largest)
        self.assertRaisesRegex(rpkv.InvalidError, "limit", self.db.put, b"large", largest + b"!")
        self.assertRaises(rpkv.InvalidError, self.db.get, bytes(rpkv.MAX_KEY + 1))
        self.assertRaises(rpkv.InvalidError, self.db.read_many, [b""] * (rpkv.MAX_BATCH + 1))

    def test_a_get_fills_the_callers_buffer(self) -> None:
        value = random.Random(2).randbytes(100_000)
        buffer = bytearray(len(value) + 10)
        self.db[b"key"] = value
        self.assertEqual(self.db.get_into(b"key", memoryview(buffer)[10:]), len(value))
        self.assertEqual(buffer, bytes(10) + value)
        self.assertRaises(KeyError, self.db.get_into, b"absent", buffer)
        for unfit in (bytes(buffer), memoryview(buffer)[::2]):
            self.assertRaisesRegex(TypeError, "writable and", self.db.get_into, b"key", unfit)
        for size in (0, len(value) - 1):
            with self.assertRaises(rpkv.BufferTooSmallError) as caught:
                self.db.get_into(b"key", bytearray(size))
            self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).needed, len(value))

    def test_a_registered_buffer_is_held_until_the_close(self) -> None:
        buffer = bytearray(8192)
        self.assertRaises(rpkv.InvalidError, self.db.register, bytearray())
        self.db.register(buffer)
        self.db[b"key"] = b"value"
        self.assertEqual(buffer[: self.db.get_into(b"key", buffer)], b"value")
        self.assertRaises(BufferError, buffer.clear)
        self.db.close()
        buffer.clear()

    def test_a_closed_store_says_so(self) -> None:
        with self.db as db:
            self.assertFalse(db.closed)
        db.close()
        self.assertTrue(db.closed)
        for name in ("sync", "stats", "counters", "scan", "follow", "__len__", "__reduce__"):
            self.assertRaisesRegex(rpkv.InvalidError, "closed", getattr(db, name))
        self.assertRaisesRegex(rpkv.InvalidError, "closed", db.get, b"key")

    def test_calls_leak_no_objects(self) -> None:
        def use_everything(times: int) -> int:
            for _ in range(times):
                self.db[bytearray(b"key")] = memoryview(b"v-a-l-u-e")[::2]
                self.db.put(b"key", b"value", ttl=1000)
                self.db.read_many([b"key", b"absent"])
                outcome(self.db.__getitem__, b"absent")
                list(self.db.scan())
                next(self.db.scan_keys())
                self.db.stats()
                try:
                    self.db.get_into(b"key", bytearray(1))
                except rpkv.Error:
                    pass
            return sys.getallocatedblocks()

        before = use_everything(300)
        self.assertLess(use_everything(1000) - before, 500)
