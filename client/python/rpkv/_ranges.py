"""Selecting the keys of a walk."""

from __future__ import annotations

from ._arguments import Buffer, whole
from ._native import freeze

# The prefix, the lowest key, the key above the highest, and the limit or 0.
Range = tuple[bytes, bytes, bytes | None, int]

# enum rpkv_cursor_flag
KEYS_ONLY, SNAPSHOT, REVERSE = 1, 2, 4


def range_of(
    prefix: Buffer = b"",
    start: Buffer | None = None,
    stop: Buffer | None = None,
    limit: int | None = None,
) -> Range:
    most = 0 if limit is None else whole(limit, "limit")
    low = b"" if start is None else freeze(start, "start")
    high = None if stop is None else freeze(stop, "stop")
    # To the library a limit of 0 is none, but no key is below the empty one.
    return freeze(prefix, "a prefix"), low, b"" if limit == 0 else high, most
