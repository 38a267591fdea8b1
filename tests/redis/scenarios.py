"""scenarios.py NAME PORT [ARGUMENT]...: what needs exact bytes or many connections."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wire import NIL, OK, PONG, Connection, body, bulk, expect, expect_error, request

MIB = 1 << 20


def contend(port, clients, each):
    """Every sum and every swapped value must be handed out exactly once."""
    clients, each, depth = int(clients), int(each), 10

    def work(client):
        connection, sums, swapped = Connection(port), [], []
        for turn in range(each // depth):
            connection.send(
                request("INCR", "count") * depth
                + request("EXPIRE", "count", 100000)
                + request("SET", "count", 0, "NX", "GET")
                + request("SET", "token", f"{client}.{turn}", "GET")
                + request("EXPIRE", "token", 100000)
            )
            sums += [int(connection.reply()[1:]) for _ in range(depth)]
            expect(connection.reply(), b":1\r\n")
            assert int(body(connection.reply())) >= sums[-1]
            swapped.append(connection.reply())
            expect(connection.reply(), b":1\r\n")
        expect(sums, sorted(sums))
        return sums, swapped

    with ThreadPoolExecutor(clients) as pool:
        results = list(pool.map(work, range(clients)))
    expect(sorted(n for sums, _ in results for n in sums), list(range(1, clients * each + 1)))
    seen = [old for _, swapped in results for old in swapped]
    tokens = [bulk(f"{c}.{turn}") for c in range(clients) for turn in range(each // depth)]
    expect(sorted(seen + [Connection(port).ask("GET", "token")]), sorted(tokens + [NIL]))


def stranger(port):
    """The pool holds `key`, and the files `secret` and `wrong` are here."""
    secret, wrong = (Path(name).read_text().strip() for name in ("secret", "wrong"))
    connection = Connection(port)
    commands = (
        "GET key,SET key 1,SET key 1 GET,SETEX key 9 1,DEL key,EXISTS key,MGET key,MSET key 1,"
        "INCR n,INCRBY n 1,DECR n,DECRBY n 1,EXPIRE key 0,TTL key,PTTL key,SCAN 0,DBSIZE,PING,"
        "ECHO a,INFO,SELECT 0,CLIENT SETNAME a,CONFIG GET save,COMMAND,HELLO 2,HELLO 3,MULTI,WATCH key,KEYS *,FLUSHALL,EVAL return 0,SCRIPT FLUSH"
    )
    guesses = [[wrong], [""], [secret[:-1]], [secret + "x"], ["default", wrong], ["other", secret]]
    for guess in guesses:
        expect_error(connection.ask("AUTH", *guess), b"WRONGPASS")
        for command in commands.split(","):
            expect_error(connection.ask(*command.split()), b"NOAUTH")
    expect_error(connection.ask("HELLO", 2, "AUTH", "default", wrong), b"WRONGPASS")
    expect_error(connection.ask("SET", "key", bytes(MIB)), b"NOAUTH")
    connection.send(request("AUTH", secret) + request("ECHO", bytes(20000)))
    expect([connection.reply(), connection.reply()], [OK, bulk(bytes(20000))])
    expect(connection.ask("GET", "key"), bulk("confidential"))
    expect(connection.ask("DBSIZE"), b":1\r\n")
    connection = Connection(port)
    expect_error(connection.ask("GET", "key"), b"NOAUTH")
    assert connection.ask("HELLO", 2, "AUTH", "default", secret).startswith(b"*14\r\n")
    expect(connection.ask("GET", "key"), bulk("confidential"))


def unknown(port):
    connection = Connection(port)
    for words in (
        ["LPUSH", "a", 1],
        ["SUBSCRIBE", "a"],
        [b"a\r\n+OK"],
        [""],
        ["GET\0"],
        ["x" * 9000],
    ):
        connection.send(request("SET", "a", 1) + request(*words) + request("GET", "a"))
        expect(connection.reply(), OK)
        expect_error(connection.reply(), b"ERR unknown command")
        expect(connection.reply(), bulk(1))
    expect_error(connection.ask("HELLO", 4), b"NOPROTO")
    expect(connection.ask("PING"), PONG)


def peak_bytes(process):
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def oversized(port, process):
    """The pool's largest value is 1 MiB."""
    connection = Connection(port)
    expect(connection.ask("SET", "key", "old"), OK)
    before = peak_bytes(process)
    # What is skipped looks like commands, and none may run.
    filler = b"DEL key\n" * (MIB // 8)
    one_word = b"*3\r\n" + bulk("SET") + bulk("key") + b"$%d\r\n" % (200 * MIB), filler, b"\r\n"
    many_words = b"*201\r\n" + bulk("MSET"), bulk(filler), b""
    for head, piece, tail in (one_word, many_words):
        for part in [head] + [piece] * 200 + [tail]:
            connection.send(part)
        expect_error(connection.reply(), b"too large")
        expect(connection.ask("GET", "key"), bulk("old"))
    growth = peak_bytes(process) - before
    assert growth < 8 * MIB, f"the server grew by {growth} bytes"


def limits(port):
    """The pool's largest value is 1 MiB."""
    connection, key, value = Connection(port), "k" * 4096, bytes(MIB)
    expect(connection.ask("SET", key, value, "EX", 1000), OK)
    expect(connection.ask("EXPIRE", key, 2000), b":1\r\n")
    expect(connection.ask("SET", key, value, "GET"), bulk(value))
    expect(connection.ask("MSET", key, value), OK)
    expect(connection.ask("MGET", *[key] * 20), b"*20\r\n" + bulk(value) * 20)
    expect(connection.ask("EXISTS", *[key] * 200), b":200\r\n")
    expect_error(connection.ask("MGET", *[key] * 65), b"64 MiB")
    expect_error(connection.ask("SET", key, value + b"x"), b"too large")
    expect_error(connection.ask("GET", key + "k"), b"4096")
    expect(connection.ask("MSET", *range(4096)), OK)
    expect_error(connection.ask("MSET", *range(4098)), b"too large")
    expect_error(connection.ask("DEL", *range(2049)), b"2048")
    expect(connection.ask("DEL", *range(0, 4096, 2)), b":2048\r\n")
    expect(connection.ask("DBSIZE"), b":1\r\n")


def full(port):
    connection, value = Connection(port), bytes(100000)
    stored = next(i for i in range(1000) if connection.ask("SET", i, value) != OK)
    expect_error(connection.ask("SET", stored, value), b"OOM")
    expect_error(connection.ask("SET", stored, value, "GET"), b"OOM")
    expect_error(connection.ask("MSET", "a", value, "b", value), b"OOM")
    expect(connection.ask("DBSIZE"), b":%d\r\n" % stored)
    expect(connection.ask("GET", 0), bulk(value))
    expect(connection.ask("DEL", *range(stored)), b":%d\r\n" % stored)
    expect(connection.ask("SET", stored, value), OK)


def farewell(port):
    connection = Connection(port)
    connection.send(b"SET a 1\r\nINCR a\r\nQUIT\r\nINCR a\r\n")
    expect(connection.input.read(), OK + b":2\r\n" + OK)
    expect(Connection(port).ask("GET", "a"), bulk(2))


def half_closed(port):
    """The replies outgrow the socket's buffers, and the last request is cut short."""
    connection, value = Connection(port), bytes(100000)
    expect(connection.ask("SET", "large", value), OK)
    connection.send(b"INCR n\r\nEXPIRE n 1000\r\nGET large\r\n" * 300 + request("DEL", "n")[:-1])
    connection.socket.shutdown(socket.SHUT_WR)
    for turn in range(1, 301):
        expect([connection.reply() for _ in range(3)], [b":%d\r\n" % turn, b":1\r\n", bulk(value)])
    expect(connection.reply(), b"")
    expect(Connection(port).ask("GET", "n"), bulk(300))


def misled(port):
    """The body of an HTTP request may not write."""
    connection = Connection(port)
    for method in (b"POST", b"PUT"):
        browser = Connection(port)
        browser.send(method + b" / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n")
        assert OK not in browser.input.read()
    expect(connection.ask("GET", "a"), NIL)


def hot_key(port):
    """Every round writes the key, and a read with its write must still get through."""
    hammer, connection, count = Connection(port), Connection(port), 200000
    with ThreadPoolExecutor(2) as pool:
        pool.submit(hammer.send, request("INCR", "hot") * count)
        expect(hammer.reply(), b":1\r\n")
        sums = pool.submit(lambda: [hammer.reply() for _ in range(count - 1)])
        for _ in range(20):
            expect(connection.ask("EXPIRE", "hot", 1000), b":1\r\n")
        expect(sums.result()[-1], b":%d\r\n" % count)


def dismissed(port):
    """It goes on sending, and must still get the answer to each write that was made."""
    connection, other, count = Connection(port), Connection(port), 200
    expect(connection.ask("SET", "large", bytes(4000)), OK)
    number = connection.ask("CLIENT", "ID")[1:-2]
    connection.send(b"INCR n\r\nGET large\r\n" * count)
    while other.ask("GET", "n") != bulk(count):
        pass
    expect(other.ask("CLIENT", "KILL", "ID", number), b":1\r\n")
    for _ in range(20):
        expect(other.ask("PING"), PONG)
    connection.send(b"INCR n\r\n")
    expect(connection.input.read().count(b"\r\n:"), count - 1)
    expect(other.ask("GET", "n"), bulk(count))


def guesser(port):
    connection = Connection(port)
    connection.send(request("AUTH", "guess") * 20)
    expect(connection.input.read().count(b"WRONGPASS"), 16)


def one_too_many(port):
    """The server takes one connection."""
    secret, first, second = Path("secret").read_text().strip(), Connection(port), Connection(port)
    expect(first.ask("AUTH", secret), OK)
    second.send(request("AUTH", secret) + request("SET", "a", 1))
    second.input.read()
    expect(first.ask("GET", "a"), NIL)


globals()[sys.argv[1]](*sys.argv[2:])
