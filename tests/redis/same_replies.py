"""same_replies.py RPKV REDIS SEED COUNT: one random stream must get the same bytes from both.

Left out are rpkv's stated limits: sizes, SET's other options, EXPIRE's options, other databases.
"""

import os
import random
import sys
import time

from wire import Connection, body, expect, request, word

KEYS = [b"", b"\0", b"a\r\nb", b"\xff\xfe", b"it's", b'"q" \\', b"[a]", b"*", b"k" * 4096]
KEYS += [b"a", b"b", b"ab", b"abc", b"a-c", b"A", b"key:1", b"key:2", b"key:10"]
EDGES = [
    2**63 - 1,
    2**63 - 2,
    -(2**63),
    1 - 2**63,
    2**63,
    -(2**63) - 1,
    2**64,
    10**30,
]
NOT_NUMBERS = ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1e3", "0x1", "one", b"1\0"]
PATTERN_PARTS = [b"*", b"*", b"?", b"a", b"b", b"c", b"key:", b"[a-c]", b"[^a]", b"[c-a]"]
PATTERN_PARTS += [b"[", b"]", b"\\", b"-", b"^", b"\xff", b"\0", b"1"]
ESCAPES = {10: b"\\n", 13: b"\\r", 9: b"\\t", 8: b"\\b", 7: b"\\a", 34: b'\\"', 92: b"\\\\"}
# No key may expire during a run.
SHORTEST_SPAN = 10**6
MALFORMED = [b"*x\r\n", b"*1\r\n$x\r\n", b"*1\r\n$-1\r\n", b'GET "a\r\n', b"GET 'a'b\r\n"]

dice = random.Random()


def key():
    return dice.choice(KEYS)


def number():
    return dice.choice([dice.randint(-9, 9)] * 4 + [dice.choice(EDGES), dice.choice(NOT_NUMBERS)])


def value():
    return number() if dice.random() < 0.6 else dice.randbytes(dice.choice([0, 1, 9, 300, 9000]))


def span():
    if dice.random() < 0.7:
        return dice.randrange(SHORTEST_SPAN, 10 ** dice.randint(7, 15))
    return dice.choice([0, -1, -(10**15), 2**63 // 1000, 9 * 10**15] + EDGES + NOT_NUMBERS)


def several(make, fewest, most):
    return [item for _ in range(dice.randint(fewest, most)) for item in make()]


def any_case(name):
    return "".join(dice.choice([letter, letter.lower()]) for letter in name)


def set_option():
    name = dice.choice(["NX", "XX", "GET", "EX", "PX"] * 5 + ["NOSUCH"])
    return [any_case(name)] + ([span()] if name in ("EX", "PX") else [])


def pattern():
    return b"".join(dice.choices(PATTERN_PARTS, k=dice.randint(0, 4)))


def scan_option():
    return dice.choice([["MATCH", pattern()], ["COUNT", number()], ["NOSUCH", 1]])


ARGUMENTS = {
    "GET": lambda: [key()],
    "SET": lambda: [key(), value()] + several(set_option, 0, 3),
    "SETEX": lambda: [key(), span(), value()],
    "DEL": lambda: several(lambda: [key()], 1, 4),
    "EXISTS": lambda: several(lambda: [key()], 1, 6),
    "MGET": lambda: several(lambda: [key()], 1, 6),
    "MSET": lambda: several(lambda: [key(), value()], 1, 5),
    "INCR": lambda: [key()],
    "DECR": lambda: [key()],
    "INCRBY": lambda: [key(), number()],
    "DECRBY": lambda: [key(), number()],
    "EXPIRE": lambda: [key(), span()],
    "TTL": lambda: [key()],
    "PTTL": lambda: [key()],
    "SCAN": lambda: [dice.choice([0, 0, 0, "one", "1 ", 10**30])] + several(scan_option, 0, 2),
    "DBSIZE": lambda: [],
    "PING": lambda: several(lambda: [value()], 0, 1),
    "ECHO": lambda: [value()],
    "SELECT": lambda: [dice.choice([0, 0, -1, 99, "one"])],
    "AUTH": lambda: [dice.choice(["default", "DEFAULT", "nobody"]), value()],
    "INFO": lambda: [],
    "NOSUCH": lambda: several(lambda: [value()], 0, 2),
}


def command():
    name = dice.choice(list(ARGUMENTS) + ["SET"] * 4)
    arguments = ARGUMENTS[name]()
    if dice.random() < 0.05 and name != "AUTH":
        arguments = arguments[: dice.randint(0, len(arguments))]
    elif dice.random() < 0.05 and name not in ("EXPIRE", "INFO"):
        arguments.append("extra")
    return [word(item) for item in [any_case(name)] + arguments]


def quoted(text):
    if text.isalnum() and dice.random() < 0.7:
        return text
    if all(32 <= byte < 127 and byte != 92 for byte in text) and dice.random() < 0.5:
        return b"'%s'" % text.replace(b"'", b"\\'")
    return b'"%s"' % b"".join(
        ESCAPES.get(byte) or (b"%c" if 32 <= byte < 127 else b"\\x%02x") % byte for byte in text
    )


def encoded(words):
    unanswered = dice.choice([b""] * 30 + [b"\r\n", b" \n", b"*0\r\n", b"*-1\r\n"])
    if dice.random() < 0.8 or sum(map(len, words)) > 1000:
        return unanswered + request(*words)
    blank = dice.choice([b" ", b"  ", b"\t"])
    return unanswered + blank.join(map(quoted, words)) + dice.choice([b"\r\n", b"\n", b" \r\n"])


def send_in_pieces(connection, stream):
    cuts = sorted(dice.randrange(len(stream)) for _ in range(dice.choice([0, 1, 3, 12])))
    for start, end in zip([0] + cuts, cuts + [len(stream)]):
        connection.send(stream[start:end])
        os.sched_yield()


def ask_redis(redis, commands, requests):
    """Redis 8 drops the reply to a refused AUTH while others are unsent, so those are read first."""
    starts = [i for i, words in enumerate(commands) if i == 0 or words[0].upper() == b"AUTH"]
    replies = []
    for start, end in zip(starts, starts[1:] + [len(commands)]):
        redis.send(b"".join(requests[start:end]))
        replies += [redis.reply() for _ in range(start, end)]
    return replies


def agree(name, ours, theirs, drift_ms):
    if name in (b"TTL", b"PTTL") and all(r[:1] == b":" and r[1:2] != b"-" for r in (ours, theirs)):
        slack = drift_ms if name == b"PTTL" else drift_ms // 1000 + 1
        return abs(int(ours[1:]) - int(theirs[1:])) <= slack
    if name == b"SCAN" and theirs.startswith(b"*"):
        return ours.startswith(b"*2\r\n")
    if name == b"INFO":
        return b"\r\nredis_version:" in body(ours)
    if name == b"NOSUCH":
        return ours.split(b"'")[:2] == theirs.split(b"'")[:2]
    return ours == theirs


def main(our_place, their_place, seed, count):
    dice.seed(int(seed))
    rpkv, redis = Connection(our_place), Connection(their_place)
    done, drift_ms = 0, 0
    while done < int(count):
        commands = [command() for _ in range(dice.choice([1, 2, 5, 20, 60]))]
        requests = [encoded(words) for words in commands]
        began = time.monotonic()
        send_in_pieces(rpkv, b"".join(requests))
        their_replies = ask_redis(redis, commands, requests)
        replies = [(rpkv.reply(), theirs) for theirs in their_replies]
        # Both the write and the read of an expiry happen at different moments on the two servers.
        drift_ms = max(drift_ms, 2 * int((time.monotonic() - began) * 1000) + 4)
        for words, (ours, theirs) in zip(commands, replies):
            assert agree(
                words[0].upper(), ours, theirs, drift_ms
            ), f"command {done}, {words!r:.300}: {ours!r:.200}, not {theirs!r:.200}"
            done += 1
        options = dice.choice([[], ["MATCH", pattern()]]) + ["COUNT", dice.choice([3, 10, 5000])]
        differing = rpkv.scan(*options) ^ redis.scan(*options)
        assert not differing, f"SCAN {options}: {differing!r:.300}"
    for stream in MALFORMED:
        rpkv, redis = Connection(our_place), Connection(their_place)
        for connection in (rpkv, redis):
            connection.send(b"PING\r\n" + stream + b"PING\r\n")
        expect(rpkv.input.read(), redis.input.read())


main(*sys.argv[1:])
