"""Writes with conditions and expiry, alone or in a batch."""

from __future__ import annotations

from ._arguments import Buffer, milliseconds, whole
from ._errors import InvalidError
from ._native import Handle, freeze

# The key, the value or None to delete, the condition, its version, ttl_ms and expires_at_ms.
Change = tuple[bytes, bytes | None, int, int, int, int]

# enum rpkv_condition
ALWAYS, IF_ABSENT, IF_PRESENT, IF_VERSION = range(4)


def condition_of(if_absent: bool, if_present: bool, if_version: int | None) -> tuple[int, int]:
    if bool(if_absent) + bool(if_present) + (if_version is not None) > 1:
        raise InvalidError("give only one of if_absent, if_present and if_version")
    if if_version is not None:
        return IF_VERSION, whole(if_version, "if_version")
    return IF_ABSENT if if_absent else IF_PRESENT if if_present else ALWAYS, 0


def put_change(
    key: Buffer,
    value: Buffer,
    ttl: float | None,
    expires_at: float | None,
    if_absent: bool,
    if_present: bool,
    if_version: int | None,
) -> Change:
    condition, version = condition_of(if_absent, if_present, if_version)
    return (
        freeze(key, "a key"),
        freeze(value, "a value"),
        condition,
        version,
        0 if ttl is None else milliseconds(ttl, "ttl"),
        0 if expires_at is None else milliseconds(expires_at, "expires_at"),
    )


def delete_change(key: Buffer, if_present: bool, if_version: int | None) -> Change:
    condition, version = condition_of(False, if_present, if_version)
    return freeze(key, "a key"), None, condition, version, 0, 0


class Batch:
    """Changes that happen at one instant or not at all. `with` commits them unless it raises."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._changes: list[Change] = []
        self.version: int | None = None  # that the last commit gave its keys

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
    ) -> None:
        """As Store.put(). The key and value are copied now, unless they are bytes."""
        change = put_change(key, value, ttl, expires_at, if_absent, if_present, if_version)
        self._changes.append(change)

    def delete(
        self, key: Buffer, *, if_present: bool = False, if_version: int | None = None
    ) -> None:
        """As Store.delete()."""
        self._changes.append(delete_change(key, if_present, if_version))

    def commit(self) -> int | None:
        """Returns the keys' version, or None if there was no change. It always empties the batch."""
        changes, self._changes = tuple(self._changes), []
        if not changes:
            return None
        self.version = self._handle._write(changes)
        return self.version

    def __setitem__(self, key: Buffer, value: Buffer) -> None:
        self._changes.append((freeze(key, "a key"), freeze(value, "a value"), ALWAYS, 0, 0, 0))

    def __delitem__(self, key: Buffer) -> None:
        self.delete(key)

    def __len__(self) -> int:
        return len(self._changes)

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.commit()
        else:
            self._changes.clear()
