"""Views that walk the store once. The usual ones get each key again, and fail if it has gone."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, ValuesView
from operator import itemgetter

from ._native import Handle
from ._ranges import range_of


class Items(ItemsView[bytes, bytes]):
    _mapping: Handle

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return map(itemgetter(0, 1), self._mapping._cursor(range_of(), False, 0))


class Values(ValuesView[bytes]):
    _mapping: Handle

    def __iter__(self) -> Iterator[bytes]:
        return map(itemgetter(1), self._mapping._cursor(range_of(), False, 0))

    def __contains__(self, value: object) -> bool:
        return any(stored == value for stored in self)
