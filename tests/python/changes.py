"""Versions, conditions, expiry, batches and appends."""

from __future__ import annotations

import math
import time
import unittest
from typing import Any

import rpkv
from support import ADDRESS, StoreCase, eventually


class Conditions(StoreCase):
    def test_a_write_can_depend_on_a_version(self) -> None:
        db = self.db
        self.assertRaises(KeyError, db.read, b"key")
        self.assertRaises(rpkv.ConflictError, db.put, b"key", b"", if_present=True)
        first = db.put(b"key", b"1", if_version=0)
        self.assertEqual(db.read(b"key"), rpkv.Item(b"key", b"1", first, None))
        self.assertRaises(rpkv.ConflictError, db.put, b"key", b"", if_absent=True)
        self.assertRaises(rpkv.ConflictError, db.put, b"key", b"", if_version=0)
        second = db.put(b"key", b"2", if_version=first)
        self.assertGreater(second, first)
        self.assertRaises(rpkv.ConflictError, db.delete, b"key", if_version=first)
        db.delete(b"key", if_version=second)
        db.delete(b"key")
        self.assertRaises(rpkv.ConflictError, db.delete, b"key", if_present=True)

    def test_bad_terms_write_nothing(self) -> None:
        bad: list[dict[str, Any]] = [{"ttl": ttl} for ttl in (0, -1, math.nan, "1")]
        bad += [{"if_version": version} for version in (-1, 2**64, 1.0)]
        bad += [{"ttl": 1, "expires_at": 1}, {"if_absent": True, "if_version": 0}]
        for terms in bad:
            self.assertRaises(rpkv.Error, self.db.put, b"key", b"", **terms)
        self.assertNotIn(b"key", self.db)

    def test_keys_expire(self) -> None:
        later = round(time.time()) + 1000.25
        self.db.put(b"dated", b"", expires_at=later)
        self.db.put(b"lasting", b"", ttl=1000)
        self.db.put(b"endless", b"", ttl=math.inf)
        self.db.put(b"brief", b"", ttl=1e-9)
        self.assertEqual(self.db.read(b"dated").expires_at, later)
        self.assertAlmostEqual(self.db.read(b"lasting").expires_at or 0, later, delta=500)
        eventually(lambda: b"brief" not in self.db)
        self.assertEqual(sorted(self.db), [b"dated", b"endless", b"lasting"])
        self.assertEqual(len(self.db), 3)
        self.db[b"dated"] = b""
        self.assertIsNone(self.db.read(b"dated").expires_at)


class Batches(StoreCase):
    def test_its_keys_get_one_version(self) -> None:
        self.db[b"old"] = b""
        reused = bytearray(b"a")
        with self.db.batch() as batch:
            batch[reused] = reused
            reused[0] += 1
            batch.put(reused, reused, if_absent=True)
            del batch[b"old"]
            self.assertEqual(list(self.db), [b"old"])
        expected = [(b"a", b"a", batch.version, None), None, (b"b", b"b", batch.version, None)]
        self.assertEqual(self.db.read_many([b"a", b"old", b"b"]), expected)
        self.assertIsNone(batch.commit())
        self.assertEqual(self.db.read_many([]), [])

    def test_a_failed_one_changes_nothing(self) -> None:
        with self.assertRaises(rpkv.ConflictError), self.db.batch() as batch:
            batch[b"a"] = b""
            batch.put(b"b", b"", if_present=True)
        with self.assertRaises(ZeroDivisionError), self.db.batch() as batch:
            batch[b"a"] = b""
            raise ZeroDivisionError
        with self.assertRaises(rpkv.InvalidError), self.db.batch() as batch:
            for number in range(rpkv.MAX_BATCH + 1):
                batch[b"%d" % number] = b""
        self.assertEqual(list(self.db), [])


class Appends(StoreCase):
    def test_a_failure_stops_them_until_a_sync(self) -> None:
        self.db.append(b"1", b"")
        self.assertRaises(rpkv.InvalidError, self.db.append, bytes(rpkv.MAX_KEY + 1), b"")
        self.assertRaisesRegex(rpkv.Error, "hole", self.db.append, b"3", b"")
        self.db.sync()
        self.db.append(b"2", b"")
        self.assertEqual(sorted(self.db), [b"1", b"2"])

    def test_a_value_of_the_wrong_type_leaves_no_hole(self) -> None:
        self.assertRaises(TypeError, self.db.append, b"1", "text")
        self.assertRaisesRegex(rpkv.Error, "hole", self.db.append, b"2", b"")
        self.db.sync()
        self.db.append(b"1", b"text")

    def test_a_released_buffer_leaves_no_hole(self) -> None:
        with memoryview(b"value") as released:
            pass
        self.assertRaisesRegex(rpkv.InvalidError, "released", self.db.append, b"1", released)
        self.assertRaisesRegex(rpkv.Error, "hole", self.db.append, b"2", b"")
        self.db.close()
        self.assertRaisesRegex(rpkv.Error, "closed", self.db.append, b"2", b"")

    def test_a_later_writer_fences_an_earlier(self) -> None:
        earlier = self.open(writer_name="journal")
        earlier.append(b"1", b"earlier")
        self.assertEqual(self.open(writer_name="journal")[b"1"], b"earlier")
        self.assertRaises(rpkv.FencedError, earlier.append, b"2", b"")

    def test_a_reader_cannot_write(self) -> None:
        self.assertRaises(rpkv.ReadOnlyError, self.open(read_only=True).append, b"1", b"")

    @unittest.skipUnless(ADDRESS.startswith("shm://"), "needs one-sided access")
    def test_they_and_gets_are_one_sided(self) -> None:
        writer = self.open(method="apm")
        reader = self.open(reads="one-sided")
        for number in range(100, 200):
            writer.append(b"%d" % number, b"%d" % -number)
        reader.sync()
        for number in range(100, 200):
            self.assertEqual(reader[b"%d" % number], b"%d" % -number)
        buffer = bytearray(4)
        reader.get_into(b"100", buffer)
        self.assertEqual(buffer, b"-100")
        self.assertEqual(writer.counters()["apm_appends"], 100)
        self.assertEqual(reader.counters()["one_sided_gets"], 101)
