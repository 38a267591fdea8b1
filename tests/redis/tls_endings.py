"""tls_endings.py PORT VERSION: streams to rediss:// that end in a goodbye, or a changed record."""

import contextlib
import socket
import ssl
import sys

from wire import expect

VALUE = b"v" * (1 << 20)


class Stream:
    """Its records pass through memory, so that they can be changed, and sent in one piece."""

    def __init__(self):
        context = ssl.create_default_context(cafile="ca.pem")
        context.maximum_version = ssl.TLSVersion[sys.argv[2]]
        self.socket = socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=60)
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="127.0.0.1")
        self.complete(self.tls.do_handshake)

    def complete(self, call):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return call()
            self.socket.sendall(self.outgoing.read())
            received = self.socket.recv(1 << 20)
            assert received, "the server closed without a goodbye"
            self.incoming.write(received)

    def ask_and_say_goodbye(self, commands):
        """The socket stays open in both directions."""
        replies = bytearray()
        self.tls.write(commands)
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.unwrap()
        with contextlib.suppress(ssl.SSLZeroReturnError):
            while part := self.complete(lambda: self.tls.read(1 << 20)):
                replies += part
        return bytes(replies)


bulk = b"$%d\r\n%s\r\n" % (len(VALUE), VALUE)
expect(Stream().ask_and_say_goodbye(b"*3\r\n$3\r\nSET\r\n$5\r\nlarge\r\n" + bulk), b"+OK\r\n")
for count in (1, 8, 30):
    expect(Stream().ask_and_say_goodbye(b"GET large\r\n" * count) == bulk * count, True)

stream = Stream()
stream.tls.write(b"SET changed 1\r\n")
records = bytearray(stream.outgoing.read())
records[-1] ^= 1
stream.socket.sendall(records)
try:
    stream.complete(stream.tls.read)
    sys.exit("a changed record was answered")
except ssl.SSLError as error:
    assert "BAD_RECORD_MAC" in error.reason, error
expect(Stream().ask_and_say_goodbye(b"EXISTS changed\r\n"), b":0\r\n")
