"""Following a store's changes."""

from __future__ import annotations

import math
import time
from collections import deque
from typing import NoReturn

from ._arguments import seconds
from ._errors import InvalidError
from ._native import Handle
from ._records import Event
from ._settings import Settings

# The library waits on through signals, so Ctrl-C and close() get their chance between slices.
SLICE_MS = 50


class Follower:
    """An iterator that waits for each change, and ends when it or its store is closed."""

    def __init__(self, settings: Settings, prefix: bytes, position: int) -> None:
        self._fetched: deque[tuple[Event | None, int]] = deque()
        # Its own handle, so that its waiting keeps no other thread from the store.
        self._handle = Handle(settings._replace(writer_name=None))
        self._handle._open(settings.address, False)
        try:
            self._position = self._handle._follow(prefix, position)
        except BaseException:
            self.close()
            raise

    @property
    def position(self) -> int:
        """Where to resume: all changes up to here have been given, and no batch only in part."""
        return self._position

    def poll(self, timeout: float | None = 0) -> Event | None:
        """The next change, or None if none comes in so many seconds. None waits for ever."""
        left = math.inf if timeout is None else seconds(timeout, "timeout")
        deadline = time.monotonic() + left
        while not self._fetched or (event := self._take()) is None:
            # A signal's handler runs as soon as a call returns to Python code. If it raises, the
            # change must be somewhere already, since the library will not give it again.
            wait_ms = math.ceil(min(left * 1000, SLICE_MS))
            self._fetched.extend(map(self._handle._next_change, (wait_ms,)))
            if (event := self._take()) is not None or (left := deadline - time.monotonic()) <= 0:
                break
        return event

    def _take(self) -> Event | None:
        try:
            event, self._position = self._fetched.popleft()
        except IndexError:  # another thread took it
            return None
        return event

    def fileno(self) -> int:
        """After poll() has given None, this becomes readable when it is worth calling again."""
        return self._handle._descriptor()

    def close(self) -> None:
        """Any thread may call it."""
        self._handle.close()
        self._fetched.clear()

    def __reduce__(self) -> NoReturn:
        raise InvalidError("a follower cannot be pickled or copied; pass its store and position")

    def __iter__(self) -> Follower:
        return self

    def __next__(self) -> Event:
        try:
            event = self.poll(None)
        except InvalidError:
            if self._handle.closed:
                raise StopIteration from None
            raise
        assert event is not None
        return event

    def __enter__(self) -> Follower:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
