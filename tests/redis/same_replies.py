"""same_replies.py RPKV REDIS SEED COUNT: one random stream must get the same bytes from both."""

import os
import re
import sys
import time

from commands import KEYS, NAMES, dice, pattern, reload_scripts, several, some_commands
from wire import NIL, Connection, body, expect, members, request

ESCAPES = {10: b"\\n", 13: b"\\r", 9: b"\\t", 8: b"\\b", 7: b"\\a", 34: b'\\"', 92: b"\\\\"}
MALFORMED = [b"*x\r\n", b"*1\r\n$x\r\n", b"*1\r\n$-1\r\n", b'GET "a\r\n', b"GET 'a'b\r\n"]
MALFORMED += [b"*3000000000\r\n", b"*1\r\n$2000000000\r\n"]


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


def is_error(reply):
    return reply.startswith(b"-")


def errors_agree(ours, theirs):
    """Where rpkv words an error in its own way, its code must still be Redis's."""
    if any(text in theirs for text in (b"unknown", b"Unknown", b"user_script", b"Wrong number")):
        return ours.split()[0] == theirs.split()[0]
    return ours == theirs


def agree(words, ours, theirs, drift_ms):
    name = words[0].upper()
    if ours == theirs:
        return True
    if is_error(ours) and is_error(theirs):
        return errors_agree(ours, theirs)
    if name.startswith(b"EVAL") and words[2] == b"0":
        return agree(words[3:], ours, theirs, drift_ms)
    if ours[:1] != theirs[:1] or NIL in (ours, theirs):
        return False
    if name in (b"TTL", b"PTTL", b"EXPIRETIME", b"PEXPIRETIME"):
        slack = drift_ms if name.startswith(b"P") else drift_ms // 1000 + 1
        times = int(ours[1:]), int(theirs[1:])
        return min(times) > 0 and abs(times[0] - times[1]) <= slack
    if name == b"KEYS":
        return sorted(members(ours)) == sorted(members(theirs))
    if name == b"HELLO":
        return members(ours)[::2] == members(theirs)[::2] and members(ours)[5] == members(theirs)[5]
    if name == b"INFO":
        return b"\r\nredis_version:" in ours
    if name in (b"SCAN", b"TIME", b"ROLE"):
        return len(members(ours)) == len(members(theirs))
    return name in (b"RANDOMKEY", b"MEMORY")


def compare(commands, replies, drift_ms):
    queued = []
    for words, (ours, theirs) in zip(commands, replies):
        parts = [(words, ours, theirs)]
        if words == [b"EXEC"] and ours.split(b"\r\n")[0] == theirs.split(b"\r\n")[0]:
            parts = list(zip(queued, members(ours), members(theirs))) or parts
        for part in parts:
            assert agree(*part, drift_ms), "{!r:.400}: {!r:.300}, not {!r:.300}".format(*part)
        if theirs == b"+QUEUED\r\n":
            queued.append(words)
        elif words == [b"MULTI"] and not is_error(theirs):
            queued = []


def main(our_place, their_place, seed, count):
    dice.seed(int(seed))
    rpkv, redis = Connection(our_place), Connection(their_place)
    expect({body(name).decode().upper() for name in members(rpkv.ask("COMMAND", "LIST"))}, NAMES)
    done, drift_ms = 0, 0
    while done < int(count):
        commands = several(some_commands, 1, dice.choice([1, 2, 5, 20, 80]))
        commands = commands if done > 0 else reload_scripts()
        requests = [encoded(words) for words in commands]
        began = time.monotonic()
        send_in_pieces(rpkv, b"".join(requests))
        their_replies = ask_redis(redis, commands, requests)
        replies = [(rpkv.reply(), theirs) for theirs in their_replies]
        # Both the write and the read of an expiry happen at different moments on the two servers.
        drift_ms = max(drift_ms, 2 * int((time.monotonic() - began) * 1000) + 4)
        compare(commands, replies, drift_ms)
        done += len(commands)
        options = dice.choice([[], ["MATCH", pattern()]]) + ["COUNT", dice.choice([3, 10, 5000])]
        differing = rpkv.scan(*options) ^ redis.scan(*options)
        assert not differing, f"SCAN {options}: {differing!r:.300}"
        expect(rpkv.ask("MGET", *KEYS), redis.ask("MGET", *KEYS))
    counts = [re.search(rb"db0:keys=\d+,expires=\d+", c.ask("INFO")) for c in (rpkv, redis)]
    expect(counts[0][0], counts[1][0] if counts[1] else b"db0:keys=0,expires=0")
    expect(rpkv.ask("QUIT"), redis.ask("QUIT"))
    for stream in MALFORMED:
        rpkv, redis = Connection(our_place), Connection(their_place)
        for connection in (rpkv, redis):
            connection.send(b"PING\r\n" + stream + b"PING\r\n")
        expect(rpkv.input.read(), redis.input.read())


main(*sys.argv[1:])
