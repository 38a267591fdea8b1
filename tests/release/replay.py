"""replay.py FILE PORT: sends a released client's bytes again, and compares the answers.

FILE has two lines for each connection, in hex: what was sent, and what was received.
"""

import io
import socket
import struct
import sys

VERDICT_BYTES = 16
FRAME = struct.Struct("<IBBH")
LISTING = struct.Struct("<QQQ")
HELLO, GET, STATS, RANGE, FOLLOW, CHANGED, CLIENTS = 1, 3, 9, 20, 21, 22, 32
CLIENT_BYTES = 240
# The pool's id, format, size, value limit and keys; the history's size; the role and the copies.
STABLE_STATS = [(0, 20), (40, 64), (200, 208), (224, 232)]


def read_reply(stream):
    """Passes over the news of a change, which comes at no fixed place."""
    while True:
        length, kind, status, _ = FRAME.unpack(stream.read(FRAME.size))
        payload = stream.read(length - FRAME.size)
        if kind != CHANGED:
            return kind, status, payload


def essence(kind, status, payload, known_bytes):
    """Leaves out what a later server may change: texts, new versions, and what it offers."""
    if kind == HELLO:
        return payload[:4], payload[8:32]
    if kind == GET:
        return payload[8:]
    if status != 0:
        return None
    if kind == STATS:
        return [payload[start:end] for start, end in STABLE_STATS if end <= known_bytes]
    if kind == RANGE:
        return payload[:8], payload[LISTING.size :]
    if kind == FOLLOW:
        return payload[8:]  # recovery chooses the position that is reached
    if kind == CLIENTS:
        newest = payload[-CLIENT_BYTES:]
        return len(payload) % CLIENT_BYTES, newest[40:48], newest[48:58], newest[112:]
    return None


def replay(sent, received, port):
    expected = io.BytesIO(received)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(sent)
        stream = connection.makefile("rb")
        assert stream.read(VERDICT_BYTES) == expected.read(VERDICT_BYTES), "the verdict differs"
        while expected.tell() < len(received):
            replies = read_reply(expected), read_reply(stream)
            known_bytes = len(replies[0][2])
            then, now = ((*reply[:2], essence(*reply, known_bytes)) for reply in replies)
            assert now == then, f"the answer was {then}, and is {now}"


with open(sys.argv[1], encoding="ascii") as file:
    lines = [bytes.fromhex(line) for line in file]
for sent, received in zip(lines[::2], lines[1::2], strict=True):
    replay(sent, received, int(sys.argv[2]))
