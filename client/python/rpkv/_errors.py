"""An exception for each status of the library."""

from __future__ import annotations

import builtins


class Error(Exception):
    """Any failure but a missing key. Only after UnknownOutcomeError may a write have happened."""

    status: int = 0  # of enum rpkv_status


class ConflictError(Error):
    """A write's condition was not met."""

    status = 2


class FullError(Error):
    """The pool has no room for more live bytes."""

    status = 3


class CorruptError(Error):
    """A record or the pool is damaged, or the file is no pool."""

    status = 4
    key: bytes | None = None  # where it is known


class InvalidError(Error, ValueError):
    """A bad argument, input past a limit, or a closed store."""

    status = 5


class ArgumentTypeError(Error, TypeError):
    """An argument of the wrong type, such as a str for a key."""

    status = 5


class BufferTooSmallError(InvalidError):
    """The value does not fit into get_into()'s buffer."""

    needed: int = 0


class BusyError(Error):
    """Someone else holds what the call needs."""

    status = 6


class TimeoutError(Error, builtins.TimeoutError):
    """The deadline passed, and nothing was written."""

    status = 8


class DeniedError(Error):
    """Not admitted, or no permission."""

    status = 9


class UnsupportedError(Error):
    """A method, format or version that is not on offer."""

    status = 10


class ReadOnlyError(Error):
    """The store was opened read-only, or can no longer make a write durable."""

    status = 11


class FencedError(Error):
    """A later handle took this one's writer name."""

    status = 12


class WrongStoreError(Error):
    """The address now leads to another pool."""

    status = 13


class SystemFailureError(Error, OSError):
    """The system refused: a missing pool, no memory, no connection."""

    status = 14


class UnknownOutcomeError(Error):
    """The write may or may not have happened."""

    status = 15


class HistoryLostError(Error):
    """The changes after a follower's position are not all kept."""

    status = 16


_OF_STATUS = {kind.status: kind for kind in Error.__subclasses__() if kind is not ArgumentTypeError}


def of_status(status: int, message: str, key: bytes | None) -> Error:
    error = _OF_STATUS.get(status, Error)(message)
    error.status = status
    if isinstance(error, CorruptError):
        error.key = key
    return error


def too_small(needed: int, capacity: int) -> Error:
    error = BufferTooSmallError(
        f"the value has {needed} bytes, and the buffer only {capacity}; pass a larger one"
    )
    error.needed = needed
    return error
