"""A Redis client that hides no byte of a reply."""

import io
import socket


def word(item):
    return item if isinstance(item, bytes) else str(item).encode()


def bulk(item):
    return b"$%d\r\n%s\r\n" % (len(word(item)), word(item))


def request(*words):
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def body(reply):
    """The bytes of a bulk reply."""
    assert reply.startswith(b"$") and reply != NIL, reply
    return reply.split(b"\r\n", 1)[1][:-2]


def count_members(line):
    return int(line[1:]) * (1 + (line[:1] == b"%")) if line[:1] in (b"*", b"~", b"%") else 0


def members(reply):
    """Those of an array, a set or a map, each as a reply."""
    reader = Reader(io.BytesIO(reply))
    return [reader.reply() for _ in range(count_members(reader.input.readline()))]


def expect(actual, expected):
    assert actual == expected, f"{actual!r:.300}, not {expected!r:.300}"


def expect_error(reply, text):
    assert reply.startswith(b"-") and text in reply, f"no error {text!r} in {reply!r:.300}"


OK = b"+OK\r\n"
PONG = b"+PONG\r\n"
NIL = b"$-1\r\n"


class Reader:
    def __init__(self, stream):
        self.input = stream

    def reply(self):
        """One whole reply; empty once the server has closed."""
        line = self.input.readline()
        if line[:1] in (b"$", b"=") and line != NIL:
            return line + self.input.read(int(line[1:]) + 2)
        return line + b"".join(self.reply() for _ in range(count_members(line)))


class Connection(Reader):
    def __init__(self, place):
        """`place` is a port on loopback, or the path of a socket."""
        if place.isdigit():
            self.socket = socket.create_connection(("127.0.0.1", int(place)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(place)
        self.socket.settimeout(60)
        super().__init__(self.socket.makefile("rb"))
        self.send = self.socket.sendall

    def ask(self, *words):
        self.send(request(*words))
        return self.reply()

    def scan(self, *options):
        keys, cursor = set(), b"0"
        while True:
            self.send(request("SCAN", cursor, *options))
            expect(self.input.readline(), b"*2\r\n")
            cursor = body(self.reply())
            keys.update(body(self.reply()) for _ in range(int(self.input.readline()[1:])))
            if cursor == b"0":
                return keys
