"""The store as a mapping. Its plain gets, puts and appends are those of native/."""

from __future__ import annotations

import os
import weakref
from collections.abc import ItemsView, Iterable, MutableMapping, ValuesView
from typing import Any, TypeVar, overload

from ._arguments import LARGEST, Buffer, whole
from ._changes import ALWAYS, Batch, delete_change, put_change
from ._errors import ArgumentTypeError, ConflictError, InvalidError
from ._follower import Follower
from ._native import Cursor, Handle, freeze
from ._ranges import KEYS_ONLY, REVERSE, SNAPSHOT, range_of
from ._records import Item
from ._settings import Settings
from ._views import Items, Values

T = TypeVar("T")

FROM_NOW = LARGEST
NO_DEFAULT: Any = object()


class Store(Handle, MutableMapping[bytes, bytes]):
    """What rpkv.open() returns. Threads may share it, and take turns."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._followers: set[weakref.ref[Follower]] = set()

    def put(
        self,
        key: Buffer,
        value: Buffer,
        *,
        ttl: float | None = None,
        expires_at: float | None = None,
        if_absent: bool = False,
        if_present: bool = False,
        if_version: int | None = None,
    ) -> int:
        """Returns the key's new version, or raises ConflictError. An absent key's version is 0."""
        if ttl is expires_at is if_version is None and not (if_absent or if_present):
            return self._write(((freeze(key, "a key"), freeze(value, "a value"), ALWAYS, 0, 0, 0),))
        change = put_change(key, value, ttl, expires_at, if_absent, if_present, if_version)
        return self._write((change,))

    def delete(
        self, key: Buffer, *, if_present: bool = False, if_version: int | None = None
    ) -> None:
        """Unlike `del`, it accepts an absent key. An unmet condition raises ConflictError."""
        self._write((delete_change(key, if_present, if_version),))

    def batch(self) -> Batch:
        """Collects up to MAX_BATCH changes, which are then written atomically."""
        return Batch(self)

    def read(self, key: Buffer) -> Item:
        """The value with its version and expiry, or KeyError."""
        (item,) = self._read((freeze(key, "a key"),))
        if item is None:
            raise KeyError(key)
        return item

    def read_many(self, keys: Iterable[Buffer]) -> list[Item | None]:
        """Up to MAX_BATCH keys at one instant, in one round trip. None stands for an absent one."""
        try:
            keys = iter(keys)
        except TypeError:
            raise ArgumentTypeError(f"keys must be iterable, not {type(keys).__name__}") from None
        return self._read(tuple([freeze(key, "a key") for key in keys]))

    def setdefault(self, key: Buffer, default: Buffer, /) -> bytes:  # type: ignore[override]
        """Atomic, also between processes. The default is needed, since None is no value."""
        while (value := self.get(key)) is None:
            value = freeze(default, "a value")
            try:
                self.put(key, value, if_absent=True)
                break
            except ConflictError:
                continue
        return value

    @overload
    def pop(self, key: Buffer, /) -> bytes:
        ...

    @overload
    def pop(self, key: Buffer, /, default: T) -> bytes | T:
        ...

    def pop(self, key: Buffer, /, default: object = NO_DEFAULT) -> object:
        """Atomic: of several who pop a value, one gets it."""
        while (item := self.read_many([key])[0]) is not None:
            try:
                self.delete(key, if_version=item.version)
                return item.value
            except ConflictError:
                continue
        if default is NO_DEFAULT:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[bytes, bytes]:
        """Pops the lowest key."""
        while keys := list(self.scan_keys(limit=1)):
            if (value := self.pop(keys[0], None)) is not None:
                return keys[0], value
        raise KeyError("the store is empty")

    def clear(self) -> None:
        """Not atomic; see delete_range()."""
        self.delete_range(b"")

    def __iter__(self) -> Cursor[bytes]:
        return self._cursor(range_of(), False, KEYS_ONLY)

    def items(self) -> ItemsView[bytes, bytes]:
        return Items(self)

    def values(self) -> ValuesView[bytes]:
        return Values(self)

    def scan(
        self,
        prefix: Buffer = b"",
        *,
        start: Buffer | None = None,
        stop: Buffer | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Cursor[Item]:
        """The items with this prefix, from `start` up to but without `stop`, in byte order."""
        return self._cursor(range_of(prefix, start, stop, limit), True, REVERSE if reverse else 0)

    def scan_keys(
        self,
        prefix: Buffer = b"",
        *,
        start: Buffer | None = None,
        stop: Buffer | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Cursor[bytes]:
        """As scan(), but only the keys."""
        flags = KEYS_ONLY | (REVERSE if reverse else 0)
        return self._cursor(range_of(prefix, start, stop, limit), True, flags)

    def snapshot(self, prefix: Buffer = b"") -> Cursor[Item]:
        """The items as of this call, in no order."""
        return self._cursor(range_of(prefix), False, SNAPSHOT)

    def delete_range(
        self,
        prefix: Buffer | None = None,
        *,
        start: Buffer | None = None,
        stop: Buffer | None = None,
        limit: int | None = None,
    ) -> int:
        """Deletes what scan() would give, lowest first and in batches, and returns how many."""
        if prefix is None and start is None and stop is None and limit is None:
            raise InvalidError("delete_range() needs a prefix or a bound; clear() deletes all keys")
        return self._delete_range(range_of(b"" if prefix is None else prefix, start, stop, limit))

    def keep_history(self, size: int) -> None:
        """Keeps about the last `size` bytes of changes for followers; 0 turns that off."""
        self._keep_history(whole(size, "size"))

    def follow(self, prefix: Buffer = b"", *, after: int | None = None) -> Follower:
        """The changes to keys with this prefix, after a position or else from now."""
        position = FROM_NOW if after is None else whole(after, "after")
        # Any call on this handle publishes its appends, which must come before "now".
        self.stats()
        follower = Follower(self._settings, freeze(prefix, "a prefix"), position)
        self._followers.add(weakref.ref(follower, self._followers.discard))
        if self.closed:
            follower.close()
        return follower

    def grow(self, pool_size: int) -> None:
        """Grows the pool in place, while all its handles go on."""
        self._grow(whole(pool_size, "pool_size"))

    def close(self) -> None:
        """Closes its cursors and followers too. It waits for another thread's call."""
        super().close()
        for reference in self._followers.copy():
            if (follower := reference()) is not None:
                follower.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Store], tuple[Settings]]:
        """The copy opens at its first call: a failure while unpickling would hang a Pool."""
        if self.closed:
            raise InvalidError("the store is closed; open it again")
        if self._settings.writer_name is not None:
            raise InvalidError(
                "a copy of a store with a writer's name would fence it; pass the address instead"
            )
        return Store, (self._settings,)

    def __repr__(self) -> str:
        state = "closed " if self.closed else ""
        return f"<{state}rpkv.Store {os.fsdecode(self._settings.address)!r}>"
