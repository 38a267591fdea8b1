"""reader.py PORT: every command, in every way, with the secret in the file `reader`."""

import sys
from pathlib import Path

from commands import KEYS, dice, make, reload_scripts, some_commands
from wire import OK, Connection, body, expect, expect_error, members, request


def contents(connection):
    return [connection.ask(name, key) for key in KEYS for name in ("GET", "PEXPIRETIME")] + [
        connection.ask("DBSIZE")
    ]


def main(port):
    own, readers = (Path(name).read_text().strip() for name in ("secret", "reader"))
    writer, reader = Connection(port), Connection(port)
    expect(writer.ask("AUTH", own), OK)
    expect_error(reader.ask("AUTH", "default", readers), b"WRONGPASS")
    expect_error(reader.ask("AUTH", "reader", own), b"WRONGPASS")
    expect(reader.ask("AUTH", "reader", readers), OK)
    for number, key in enumerate(KEYS[::2]):
        expect(writer.ask("SET", key, number, *["EX", 9000] * (number % 2)), OK)
    before = contents(writer)
    expect(contents(reader), before)

    writing = set()
    for entry in members(writer.ask("COMMAND")):
        name, arity, flags = members(entry)[:3]
        if b"+write\r\n" in members(flags):
            words = [body(name)] + [KEYS[0]] * (abs(int(arity[1:])) - 1)
            expect_error(reader.ask(*words), b"NOPERM")
            expect_error(
                reader.ask("EVAL", "return redis.call(unpack(ARGV))", 0, *words), b"NOPERM"
            )
            writing.add(body(name))
    assert {b"set", b"getex", b"flushall", b"persist"} < writing, writing
    expect_error(reader.ask("SCRIPT", "FLUSH"), b"NOPERM")
    expect_error(reader.ask("CLIENT", "KILL", "USER", "default"), b"NOPERM")
    assert b"user=reader" in reader.ask("CLIENT", "INFO")

    dice.seed(1)
    for turn in range(300):
        commands = reload_scripts() if turn == 0 else [make("AUTH", [readers])]
        commands += [words for _ in range(30) for words in some_commands()]
        reader.send(b"".join(request(*words) for words in commands))
        assert all(reader.reply() for _ in commands)
    expect(contents(writer), before)


main(*sys.argv[1:])
