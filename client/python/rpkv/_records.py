"""What reads give. native/records.c fills in the fields in this order."""

from __future__ import annotations

from typing import NamedTuple


class Item(NamedTuple):
    """A key's state. `expires_at` is in seconds since 1970, by the store's clock."""

    key: bytes
    value: bytes
    version: int
    expires_at: float | None


class Event(NamedTuple):
    """A change. `value` is None for a delete, and `more` says that its batch goes on."""

    key: bytes
    value: bytes | None
    position: int
    expires_at: float | None
    more: bool
