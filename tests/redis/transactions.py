"""transactions.py NAME PORT [ARGUMENT]...: transactions and scripts, at their limits and contended."""

import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from wire import NIL, OK, PONG, Connection, body, bulk, expect, expect_error, members, request

MIB = 1 << 20
ABORTED = b"*-1\r\n"


def transact(connection, *commands):
    connection.send(b"".join(request(*words) for words in (["MULTI"], *commands, ["EXEC"])))
    return [connection.reply() for _ in range(len(commands) + 2)][-1]


def watching(port):
    watcher, other = Connection(port), Connection(port)
    for before, meanwhile, stands in (
        ([["SET", "k", 1]], [["SET", "k", 1]], False),
        ([["SET", "k", 1]], [["DEL", "k"]], False),
        ([["DEL", "k"]], [["SET", "k", 1], ["DEL", "k"]], False),
        ([["SET", "k", 1]], [["FLUSHALL"]], False),
        ([["SET", "k", 1]], [["SET", "other", 1], ["GET", "k"], ["SETNX", "k", 2]], True),
        ([["DEL", "k"]], [["DEL", "k"]], True),
    ):
        for words in before:
            other.ask(*words)
        expect(watcher.ask("WATCH", "k"), OK)
        for words in meanwhile:
            other.ask(*words)
        expect(transact(watcher, ["PING"]), b"*1\r\n" + PONG if stands else ABORTED)

    expect(watcher.ask("SET", "brief", 1, "PX", 1000), OK)
    expect([watcher.ask("WATCH", "brief"), watcher.ask("EXISTS", "brief")], [OK, b":1\r\n"])
    while other.ask("EXISTS", "brief") != b":0\r\n":
        time.sleep(0.05)
    expect(transact(watcher, ["SET", "brief", 2]), ABORTED)


def limits(port):
    """The pool's largest value is 1 MiB. Past a limit, nothing is changed."""
    connection, half = Connection(port), bytes(MIB // 2)
    first = ["SET", "first", 1]
    expect_error(transact(connection, first, ["SET", "a", half], ["SET", "b", half]), b"too large")
    expect_error(transact(connection, first, *[["GET", i] for i in range(2048)]), b"2048")
    expect_error(transact(connection, first, *[["ECHO", half]] * 5), b"EXECABORT")
    expect_error(transact(connection, first, ["SET", "k" * 4097, 1]), b"EXECABORT")
    expect_error(transact(connection, first, ["SETRANGE", "a", 2**62, "x"]), b"too large")
    expect(connection.ask("SET", "large", bytes(MIB)), OK)
    expect_error(transact(connection, first, *[["GET", "large"]] * 70), b"64 MiB")
    expect_error(connection.ask("APPEND", "large", "x"), b"too large")
    expect_error(connection.ask("LCS", "large", "large"), b"4 million")
    expect(connection.ask("KEYS", "*"), b"*1\r\n" + bulk("large"))
    expect(len(members(transact(connection, *[["INCR", i] for i in range(2048)]))), 2048)
    expect(len(members(transact(connection, *[["GET", "large"]] * 60))), 60)


def many_keys(port):
    connection = Connection(port)
    for start in range(0, 30000, 1000):
        expect(connection.ask("MSET", *[n // 2 for n in range(2 * start, 2 * start + 2000)]), OK)
    expect(set(members(connection.ask("KEYS", "*7"))), {bulk(n) for n in range(7, 30000, 10)})
    assert len({connection.ask("RANDOMKEY") for _ in range(20)}) > 10
    expect(transact(connection, ["DEL", 1], ["DBSIZE"]), b"*2\r\n:1\r\n:29999\r\n")
    expect_error(transact(connection, ["FLUSHDB"]), b"2048")
    connection.send(request("FLUSHDB") + request("SET", "after", 1) + request("DBSIZE"))
    expect([connection.reply() for _ in range(3)], [OK, OK, b":1\r\n"])


def full_pipeline(port):
    """What follows a refused write must not have built on it."""
    connection, value = Connection(port), bytes(20000)
    stored = next(i for i in range(9000) if connection.ask("SET", i, value) != OK)
    commands = [["SET", "new", value * 2], ["STRLEN", "new"], ["RENAME", "new", "x"], ["DEL", 0]]
    connection.send(b"".join(request(*words) for words in commands))
    expect_error(connection.reply(), b"OOM")
    expect([connection.reply() for _ in range(3)], [b":0\r\n", b"-ERR no such key\r\n", b":1\r\n"])
    expect(connection.ask("DBSIZE"), b":%d\r\n" % (stored - 1))


def write_skew(port):
    """Each client adds its key only if it finds none, by a key's name or by a count."""
    scripts = [
        "if redis.call('exists', 0, 1, 2, 3) > 0 then return 0 end",
        "if redis.call('dbsize') > 0 then return 0 end",
    ]
    connections = [Connection(port) for _ in range(4)]
    for turn in range(200):
        for number, connection in enumerate(connections):
            script = scripts[turn % 2] + " redis.call('set', ARGV[1], 1) return 1"
            connection.send(request("EVAL", script, 0, number))
        expect(sum(int(connection.reply()[1:]) for connection in connections), 1)
        expect(connections[0].ask("DEL", 0, 1, 2, 3), b":1\r\n")


def slow_script_on_hot_key(port):
    """Writes keep coming on other threads, many within each run of the script."""
    done = threading.Event()

    def hammer():
        connection = Connection(port)
        while not done.is_set():
            connection.send(request("SET", "hot", 1) * 50)
            expect({connection.reply() for _ in range(50)}, {OK})

    connection = Connection(port)
    script = "redis.call('get', 'hot') for i = 1, 5e6 do end return redis.call('incr', 'runs')"
    with ThreadPoolExecutor(3) as pool:
        hammers = [pool.submit(hammer) for _ in range(3)]
        try:
            while connection.ask("GET", "hot") == NIL:
                pass
            for turn in range(1, 11):
                expect(connection.ask("EVAL", script, 0), b":%d\r\n" % turn)
        finally:
            done.set()
    for run in hammers:
        run.result()
    assert b"rpkv_reruns:0\r\n" not in connection.ask("INFO", "stats")


TIME, MEMORY = b"ran for more than", b"MiB of memory"
SHARED_TABLE = "local t = {} for i = 1, 60 do t = {t, t} end "
HOLES = "local t = {%s} " % ",".join(f"[{2**n}] = 1" for n in range(29, -1, -1))


def runaway(port):
    connection = Connection(port)
    for script, *complaints in (
        ("while true do pcall(function() while true do end end) end", TIME),
        ("local function f() while true do end end xpcall(f, f)", TIME),
        ("string.find(('a'):rep(300), ('a-'):rep(12) .. 'b')", TIME),
        ("local s, t = ('a'):rep(1e6), {} for i = 1, 1e6 do t[i] = s end table.sort(t)", TIME),
        ("local f = ('a'):rep(2000):gmatch('a*b') for i = 1, 1e5 do f() end", TIME),
        ("local s = ('\\0'):rep(1e7) local t = s .. 'a' repeat until t < s", TIME),
        ("local a return " + "a or " * 200000 + "a", TIME),
        ("pcall(string.rep, 'x', 1e9)", MEMORY),
        ("local t = {} while true do t[#t + 1] = ('x'):rep(1e5) .. #t end", MEMORY, TIME),
        (SHARED_TABLE + "return cjson.encode(t)", MEMORY),
        (SHARED_TABLE + "return t", TIME, b"64 MiB"),
        ("for i = 1, 3000 do redis.pcall('set', i, 1) end", b"2048"),
    ):
        reply = connection.ask("EVAL", "redis.call('set', 'first', 1) " + script, 0)
        assert reply[:1] == b"-" and any(text in reply for text in complaints), (script[:99], reply)
        expect(connection.ask("DBSIZE"), b":0\r\n")
    expect_error(transact(connection, ["SET", "a", 1], ["EVAL", "repeat until false", 0]), TIME)
    long = ["SET", "a", "x" * 2000]
    expect_error(transact(connection, long, *[["LCS", "a", "a", "LEN"]] * 20000), TIME)
    expect(connection.ask("EXISTS", "a"), b":0\r\n")
    for script, complaint in (
        ("string.find(('a'):rep(3e5), ('a?'):rep(3e5))", b"too complex"),
        ("return ('a'):rep(3e6):gsub('(b?)', ('%1'):rep(100))", b"too complex"),
        ("return unpack({}, 0, 2^31 - 1)", b"too many results"),
        ("return unpack({}, -2^31, 2^31 - 2)", b"too many results"),
        ("collectgarbage('stop')", b"rpkv takes"),
        ("table.insert({}, -2^31, 1)", b"out of bounds"),
        (HOLES + "table.remove(t, 1)", b"holes"),
        ("local function f() return 1 + f() end f()", b"stack overflow"),
    ):
        expect_error(connection.ask("EVAL", script, 0), complaint)
    expect(connection.ask("EVAL", "return (''):rep(2^31 - 1)", 0), bulk(""))
    expect(connection.ask("EVAL", "return bit.tohex(171, -2^31)", 0), bulk("000000AB"))
    assert b"stack limit" in connection.ask("EVAL", "local t = {} t[1] = t return t", 0)


def sandbox(port):
    connection = Connection(port)
    names = "io os package require module dofile loadfile load loadstring debug print getfenv"
    for name in names.split() + ["setfenv", "newproxy", "coroutine"]:
        expect_error(connection.ask("EVAL", f"return {name}", 0), b"nonexistent global")
    expect(connection.ask("EVAL", "return string.dump or ('').dump or ('').gfind", 0), NIL)
    expect_error(connection.ask("EVAL", b"\x1bLuaQ\0\1\4\x08\4\x08\0", 0), b"bytecode")
    for script in (
        "leak = 1",
        "_G.leak = 1",
        "rawset(_G, 'leak', 1)",
        "rawset(redis, 'call', 1)",
        "table.insert(math, 1)",
        "setmetatable(_G, nil)",
        "getmetatable('').__index.len = 1",
        "getmetatable(cjson).__index.encode = 1",
    ):
        expect_error(connection.ask("EVAL", script, 0), b"user_script:1")
    expect(connection.ask("EVAL", "KEYS[1] = 'leak' return KEYS[1]", 0), bulk("leak"))
    expect(connection.ask("EVAL", "return {#KEYS, #math}", 0), b"*2\r\n:0\r\n:0\r\n")
    for script in ("return {ok = ARGV[1]}", "return {err = ARGV[1]}", "error(ARGV[1])"):
        assert b"a  +OK" in connection.ask("EVAL", script, 0, "a\r\n+OK")
    expect(connection.ask("PING"), PONG)


def patterns(port, redis_place):
    """The rehearsal of a pattern must refuse nothing that Lua itself takes."""
    ours, theirs, dice = Connection(port), Connection(redis_place), random.Random(1)
    parts = "a a b . %a %D %z [ab] [^a] [a-] [%]] []] * * + - ? ( ) () (a*) ^ $ %1 %b() %f[b] % ["
    script = """
        local s, p, n, all = ARGV[1], ARGV[2], tonumber(ARGV[3]), {}
        local function try(...) local r = {pcall(...)} all[#all + 1] = r[1] and r or 'error' end
        try(string.find, s, p, n) try(string.find, s, p, n, true) try(string.match, s, p, n)
        try(string.gsub, s, p, '<%0>', n) try(string.gsub, s, p, '')
        try(function() local t = {} for m in s:gmatch(p) do t[#t + 1] = m end return t end)
        return all"""
    for _ in range(4000):
        subject = "".join(dice.choices("aaab(1)]-\0", k=dice.randint(0, 9)))
        pattern = "".join(dice.choices(parts.split(), k=dice.randint(0, 6)))
        words = ["EVAL", script, 0, subject, pattern, dice.randint(-11, 11)]
        expect((words[3:], ours.ask(*words)), (words[3:], theirs.ask(*words)))


def fields_of(connection):
    lines = body(connection.ask("INFO", "all")).decode().split()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def info(port):
    connection = Connection(port)
    connection.send(b"SET a 1 EX 900\nSET b 1 PX 1\nSET c 1\nGET a\nMGET c x y\nTTL x\nNOSUCH\n")
    sent = sum(len(connection.reply()) for _ in range(7))
    time.sleep(0.01)
    fields = fields_of(connection)
    wanted = {
        "db0": "keys=2,expires=1,avg_ttl=0",
        "keyspace_hits": "2",
        "keyspace_misses": "3",
        "expired_keys": "1",
        "total_error_replies": "1",
        "total_net_output_bytes": str(sent),
        "total_connections_received": "1",
        "tcp_port": port,
    }
    expect({name: fields[name] for name in wanted}, wanted)
    assert fields["cmdstat_set"].startswith("calls=3,"), fields
    assert 0 < int(fields["used_memory"]) < 1000 < int(fields["maxmemory"])


globals()[sys.argv[1]](*sys.argv[2:])
