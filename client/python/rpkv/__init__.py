"""A durable key-value store, embedded or across a network.

    with rpkv.open("data.pool", create=True) as db:
        db[b"greeting"] = b"hello"
"""

from ._changes import Batch
from ._errors import (
    ArgumentTypeError,
    BufferTooSmallError,
    BusyError,
    ConflictError,
    CorruptError,
    DeniedError,
    Error,
    FencedError,
    FullError,
    HistoryLostError,
    InvalidError,
    ReadOnlyError,
    SystemFailureError,
    TimeoutError,
    UnknownOutcomeError,
    UnsupportedError,
    WrongStoreError,
)
from ._follower import Follower
from ._native import MAX_BATCH, MAX_KEY, VERSION, Cursor
from ._open import open
from ._records import Event, Item
from ._store import Store

__version__ = VERSION
__all__ = [
    "ArgumentTypeError",
    "Batch",
    "BufferTooSmallError",
    "BusyError",
    "ConflictError",
    "CorruptError",
    "Cursor",
    "DeniedError",
    "Error",
    "Event",
    "FencedError",
    "Follower",
    "FullError",
    "HistoryLostError",
    "InvalidError",
    "Item",
    "MAX_BATCH",
    "MAX_KEY",
    "ReadOnlyError",
    "Store",
    "SystemFailureError",
    "TimeoutError",
    "UnknownOutcomeError",
    "UnsupportedError",
    "WrongStoreError",
    "open",
]

# Tracebacks and pickles then name them as users do.
for _public in map(globals().__getitem__, __all__):
    if getattr(_public, "__module__", "").startswith("rpkv._"):
        _public.__module__ = __name__
