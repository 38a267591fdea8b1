"""A bystander on the Redis listener, which notes the longest that it had to wait."""

from __future__ import annotations

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from rig import BenchError

PAUSE_SECONDS = 0.001


def connect(address: str) -> socket.socket:
    host, port = address.removeprefix("redis://").split(":")
    return socket.create_connection((host, int(port)))


def request(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Probe:
    """It asks for as long as its `with` block lasts."""

    def __init__(self, address: str) -> None:
        self.connection = connect(address)
        self.stopping = Event()
        self.pool = ThreadPoolExecutor(1)
        self.worst_ns = 0

    def ask_until_stopped(self) -> None:
        while not self.stopping.wait(PAUSE_SECONDS):
            began = time.monotonic_ns()
            self.connection.sendall(request(b"PING"))
            if self.connection.recv(64) != b"+PONG\r\n":
                raise BenchError("the server did not answer a bystander's PING")
            self.worst_ns = max(self.worst_ns, time.monotonic_ns() - began)

    def __enter__(self) -> Probe:
        self.asking = self.pool.submit(self.ask_until_stopped)
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.pool.shutdown()
        self.connection.close()
        self.asking.result()
