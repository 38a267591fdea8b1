"""waits.py NAME PORT [ARGUMENT]...: nobody waits for another's sync, or for another's memory."""

import random
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from wire import NIL, OK, PONG, Connection, bulk, expect, request

MIB = 1 << 20


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)


@contextmanager
def stalled_sync(connection, *words):
    """Sends a command that syncs, and holds that sync up."""
    Path("stall").touch()
    connection.send(request(*words))
    eventually(Path("stalled").exists)
    try:
        yield
    finally:
        Path("stalled").unlink()


def is_unanswered(connection):
    return not select.select([connection.socket], [], [], 0)[0]


def kvcli(address, *words):
    command = ["kvcli", "--store", address, *words]
    return subprocess.run(command, capture_output=True, check=True).stdout


def reads_go_on(port, address):
    writer, reader, value = Connection(port), Connection(port), bytes(range(256)) * 4096
    expect(writer.ask("MSET", "key", "old", "other", "same"), OK)
    expect(writer.ask("SET", "large", value), OK)
    for turn in range(4):
        # Every other time the reader has just been served, so the sync goes to the other thread.
        time.sleep(0.05)
        if turn % 2:
            expect(reader.ask("PING"), PONG)
        with stalled_sync(writer, "MSET", "key", "new", "fresh", "new"):
            for client in (reader, Connection(port)):
                expect(client.ask("GET", "key"), bulk("old"))
                expect(client.ask("MGET", "key", "fresh"), b"*2\r\n" + bulk("old") + NIL)
                expect(client.ask("MGET", *["large"] * 3), b"*3\r\n" + bulk(value) * 3)
                expect(client.ask("EXISTS", "key", "fresh", "other"), b":2\r\n")
                expect(client.ask("DBSIZE"), b":3\r\n")
                expect(client.scan("COUNT", 1000), {b"key", b"other", b"large"})
            expect(kvcli(address, "get", "other").strip(), b"same")
            kvcli(address, "check")
            assert is_unanswered(writer)
        expect(writer.reply(), OK)
        expect(reader.ask("MGET", "key", "fresh"), b"*2\r\n" + bulk("new") * 2)
        expect([writer.ask("DEL", "fresh"), writer.ask("SET", "key", "old")], [b":1\r\n", OK])


def next_group_gathers(port):
    first, reader = Connection(port), Connection(port)
    others = [Connection(port) for _ in range(40)]
    expect(first.ask("SET", "n", 0), OK)
    with stalled_sync(first, "INCR", "n"):
        for other in others:
            other.send(request("INCR", "n") + request("GET", "n"))
        for _ in others:
            expect(reader.ask("GET", "n"), bulk(0))
        assert all(map(is_unanswered, others))
        others.pop().socket.close()
        before = Path("syncs").stat().st_size
    expect(first.reply(), b":1\r\n")
    sums = [int(other.reply()[1:]) for other in others]
    expect(len(set(sums)), len(others))
    expect([other.reply() for other in others], [bulk(number) for number in sums])
    expect(reader.ask("GET", "n"), bulk(41))
    syncs = Path("syncs").stat().st_size - before
    assert syncs < 10, f"{syncs} syncs for one group"


def expiry_is_marked_aside(port):
    """A key is called expired only once the time is durable, and that too holds up nobody else."""
    asker, reader = Connection(port), Connection(port)
    expect(asker.ask("SET", "stays", 1), OK)
    expect(asker.ask("SET", "goes", 1, "PX", 700), OK)
    with stalled_sync(Connection(port), "SET", "other", 1):
        time.sleep(0.8)
        asker.send(request("GET", "goes"))
        for _ in range(100):
            expect(reader.ask("GET", "stays"), bulk(1))
        assert is_unanswered(asker)
    expect(asker.reply(), NIL)


def full_queue_stalls_nobody(port):
    """Together they send many times what one group takes."""
    connections, count = [Connection(port) for _ in range(5)], 100000
    sums = b"".join(b":%d\r\n" % n for n in range(1, count + 1))
    with ThreadPoolExecutor(len(connections)) as pool:
        for key, connection in enumerate(connections):
            pool.submit(connection.send, request("INCR", key) * count)
        for connection in connections:
            expect(connection.input.read(len(sums)), sums)


def heap_bytes(process):
    return int(Path(f"/proc/{process}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def late_readers(port, process):
    """The budget is 32M, and the pool so small that the cleaner frees what they are reading."""
    dice = random.Random(1)
    writer, values = Connection(port), [dice.randbytes(MIB - i) for i in range(3)]
    for key, value in enumerate(values):
        expect(writer.ask("SET", key, value), OK)
    before = heap_bytes(process)
    late = [Connection(port) for _ in range(100)]
    for connection in late:
        connection.send(request("MGET", *[0, 1, "absent", 2] * 4) + request("PING"))
    eventually(lambda: not any(map(is_unanswered, late)))
    for turn in range(200):
        expect(writer.ask("SET", turn % 3, bytes([turn]) * MIB), OK)
        expect(writer.ask("GET", turn % 3), bulk(bytes([turn]) * MIB))
    growth = heap_bytes(process) - before
    assert growth < 40 * MIB, f"the server grew by {growth} bytes"
    whole = b"*16\r\n" + (bulk(values[0]) + bulk(values[1]) + NIL + bulk(values[2])) * 4 + PONG
    for connection in late:
        expect(connection.input.read(len(whole)), whole)


def long_pipeline(port, process):
    """It sends all before it reads, far more than the sockets hold; the memory then comes back."""
    connection, value, count = Connection(port), bytes(1000), 60000
    before = heap_bytes(process)
    connection.send(request("ECHO", value) * count)
    expect(connection.input.read(len(bulk(value)) * count), bulk(value) * count)
    eventually(lambda: connection.ask("PING") and heap_bytes(process) < before + 8 * MIB)


def hoarder_is_dropped(port):
    """The budget is 32M, which its pipeline exceeds."""
    hoarder, other, value = Connection(port), Connection(port), bytes(MIB)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(hoarder.send, request("ECHO", bytes(1000)) * 200000)
        while not sending.done():
            expect(other.ask("SET", "key", value), OK)
            expect(other.ask("SET", "key", value, "GET"), bulk(value))
        assert isinstance(sending.exception(), ConnectionError), sending.exception()


def partial_requests_all_end(port, process):
    """The budget is 32M, and their first halves alone are more."""
    before, growths = heap_bytes(process), []

    def put(number):
        connection, whole = Connection(port), request("SET", number % 8, bytes([number]) * MIB)
        connection.send(whole[: MIB // 2])
        time.sleep(0.2)
        growths.append(heap_bytes(process) - before)
        connection.send(whole[MIB // 2 :])
        return connection.reply()

    with ThreadPoolExecutor(120) as pool:
        expect(set(pool.map(put, range(120))), {OK})
    assert max(growths) < 40 * MIB, f"the server grew by {max(growths)} bytes"


def paced_swaps_all_end(port):
    """The budget is 16M. Each holds its own value while it needs room for the old one."""
    value, connections = bytes(1000000), [Connection(port) for _ in range(16)]
    for key, connection in enumerate(connections):
        expect(connection.ask("SET", key, value), OK)

    def swap(key):
        whole = request("SET", key, value, "GET")
        for _ in range(3):
            for start in range(0, len(whole), 65536):
                connections[key].send(whole[start : start + 65536])
                time.sleep(0.005)
            expect(connections[key].reply(), bulk(value))

    with ThreadPoolExecutor(len(connections)) as pool:
        list(pool.map(swap, range(len(connections))))


def crowd_leaves_room(port):
    """The budget is 16M, and their small buffers together are more."""
    crowd, other = [Connection(port) for _ in range(800)], Connection(port)
    for connection in crowd:
        expect(connection.ask("PING"), PONG)
    expect(other.ask("SET", "key", bytes(MIB)), OK)
    expect(other.ask("TTL", "key"), b":-1\r\n")


def slow_reader_stops_no_writer(port):
    """The budget is 32M, and the cleaner frees more than that of what it is reading."""
    writer, reader, value, keys = Connection(port), Connection(port), bytes(40000), range(1000)
    for key in keys:
        expect(writer.ask("SET", key, value), OK)
    reader.send(request("MGET", *keys))
    eventually(lambda: not is_unanswered(reader))
    for key in [*reversed(keys)] * 3:
        expect(writer.ask("SET", key, value), OK)


def half_the_budget_is_piped(port):
    """The budget is 64M, and the sockets hold little of this."""
    connection, value, count = Connection(port), bytes(1000), 40000
    connection.send(request("ECHO", value) * count)
    expect(connection.input.read(len(bulk(value)) * count), bulk(value) * count)


def small_holder_outlasts_hoarder(port):
    """The budget is 32M. Neither reads, but only one of them is the cause."""
    small, value = Connection(port), bytes(MIB)
    expect(small.ask("SET", "key", value), OK)
    small.send(request("MGET", *["key"] * 30))
    time.sleep(1)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(Connection(port).send, request("ECHO", bytes(1000)) * 200000)
        assert isinstance(sending.exception(), ConnectionError), sending.exception()
    expect(small.reply(), b"*30\r\n" + bulk(value) * 30)


globals()[sys.argv[1]](*sys.argv[2:])
