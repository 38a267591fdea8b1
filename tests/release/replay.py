"""replay.py FILE PORT: sends a released client's bytes again, and compares the answers.

FILE has two lines for each connection, in hex: what was sent, and what was received.
"""

import io
import socket
import struct
import sys

VERDICT_BYTES = 16
FRAME = struct.Struct("<IBBH")
HELLO, GET = 1, 3


def essence_of_frame(stream):
    """Leaves out what a later server may change: texts, versions, and what it offers."""
    length, kind, status, _ = FRAME.unpack(stream.read(FRAME.size))
    payload = stream.read(length - FRAME.size)
    if kind == HELLO:
        return kind, status, payload[:4], payload[8:32]
    return kind, status, payload[8:] if kind == GET else None


def replay(sent, received, port):
    expected = io.BytesIO(received)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(sent)
        stream = connection.makefile("rb")
        assert stream.read(VERDICT_BYTES) == expected.read(VERDICT_BYTES), "the verdict differs"
        while expected.tell() < len(received):
            then, now = essence_of_frame(expected), essence_of_frame(stream)
            assert now == then, f"the answer was {then}, and is {now}"


with open(sys.argv[1], encoding="ascii") as file:
    lines = [bytes.fromhex(line) for line in file]
for sent, received in zip(lines[::2], lines[1::2], strict=True):
    replay(sent, received, int(sys.argv[2]))
