"""Checking arguments, which the C half would otherwise truncate or misread."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentTypeError, InvalidError

if sys.version_info >= (3, 12):
    from collections.abc import Buffer as Buffer
elif TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    Buffer = ReadableBuffer
else:
    Buffer = Any

LARGEST = 2**64 - 1


def whole(number: int, name: str) -> int:
    try:
        number = operator.index(number)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an int, not {type(number).__name__}") from None
    if not 0 <= number <= LARGEST:
        raise InvalidError(f"{name} is {number}; give a number from 0 to 2**64 - 1")
    return number


def seconds(number: float, name: str) -> float:
    try:
        is_in_range = number >= 0
    except TypeError:
        raise ArgumentTypeError(
            f"{name} must be a number of seconds, not {type(number).__name__}"
        ) from None
    if not is_in_range:
        raise InvalidError(f"{name} is {number}; give a number of seconds that is not negative")
    return float(min(number, LARGEST))


def milliseconds(number: float, name: str, largest: int = LARGEST) -> int:
    """At least 1, since to the library 0 means none."""
    if seconds(number, name) == 0:
        raise InvalidError(f"{name} is 0; give a number of seconds above that, or leave it out")
    return max(1, min(round(seconds(number, name) * 1000), largest))


def choice(word: str, name: str, words: tuple[str, ...]) -> int:
    if word not in words:
        raise InvalidError(f"{name} is {word!r}; give one of {', '.join(map(repr, words))}")
    return words.index(word)
