"""Random commands, with every option, and often wrong. They keep within rpkv's stated limits."""

import hashlib
import random

from wire import word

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
PATTERN_PARTS += [b"[", b"]", b"\\", b"-", b"^", b"\0", b"1"]
# No key may expire during a run.
SHORTEST_SPAN = 10**6

FLOATS = ["0.1", "-2.5", "1e3", "5.0e-3", "1e400", "1e5000", "inf", "nan", "-0", ".5", "0x10"]
# The year 2096.
FAR_SECONDS = 4 * 10**9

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


def moment(unit, past=(1, 1000)):
    if dice.random() < 0.7:
        return (FAR_SECONDS + dice.randint(0, 3)) * unit + dice.choice([0, 0, unit // 2])
    return dice.choice([0, -1, *past, 2**63 // 1000 + 1] + EDGES[2:] + NOT_NUMBERS)


def offset():
    return dice.choice([dice.randint(-12, 12)] * 8 + [-400, 400, 20000] + NOT_NUMBERS[:2])


TIMES = {"EX": span, "PX": span, "EXAT": lambda: moment(1), "PXAT": lambda: moment(1000)}
# Redis would count a key that was set to have expired, until it came across it.
LATER_TIMES = TIMES | {"EXAT": lambda: moment(1, ()), "PXAT": lambda: moment(1000, ())}


def options(*names, most=3, **valued):
    def one():
        name = dice.choice([*names, *valued] * 8 + ["NOSUCH"])
        return [any_case(name)] + ([valued[name]()] if name in valued else [])

    return several(one, 0, most)


def pattern():
    return b"".join(dice.choices(PATTERN_PARTS, k=dice.randint(0, 4)))


def keys(most):
    return several(lambda: [key()], 1, most)


def pairs():
    return several(lambda: [key(), value()], 1, 5)


def conditions():
    return options("NX", "XX", "GT", "LT", most=2)


def short_key():
    return dice.choice(["lcs:a", "lcs:b"])


ON_KEYS = {
    "SET": lambda: [key(), value()] + options("NX", "XX", "GET", "KEEPTTL", **LATER_TIMES),
    "GETEX": lambda: [key()] + options("PERSIST", most=2, **TIMES),
    "MSET": pairs,
    "MSETNX": pairs,
    "INCRBYFLOAT": lambda: [key(), dice.choice([number(), dice.choice(FLOATS)])],
    "SETRANGE": lambda: [key(), offset(), value()],
    "LCS": lambda: [short_key(), short_key()]
    + options("LEN", "IDX", "IDX", "WITHMATCHLEN", MINMATCHLEN=offset),
    "COPY": lambda: [key(), key()] + options("REPLACE", DB=lambda: dice.choice([0, 0, 99])),
    "EXPIREAT": lambda: [key(), moment(1)] + conditions(),
    "PEXPIREAT": lambda: [key(), moment(1000)] + conditions(),
    "SCAN": lambda: [dice.choice([0, 0, 0, "one", "1 ", 10**30])]
    + options(most=2, MATCH=pattern, COUNT=number, TYPE=lambda: dice.choice(["string", "list"])),
    "KEYS": lambda: [pattern()],
    "PING": lambda: several(lambda: [value()], 0, 1),
    "ECHO": lambda: [value()],
    "SELECT": lambda: [dice.choice([0, 0, -1, 99, "one"])],
    "NOSUCH": lambda: several(lambda: [value()], 0, 2),
}
for names, arguments in {
    "GET GETDEL STRLEN INCR DECR TYPE TTL PTTL EXPIRETIME PEXPIRETIME PERSIST": lambda: [key()],
    "GETSET SETNX APPEND": lambda: [key(), value()],
    "SETEX PSETEX": lambda: [key(), span(), value()],
    "DEL UNLINK EXISTS TOUCH MGET": lambda: keys(5),
    "INCRBY DECRBY": lambda: [key(), number()],
    "GETRANGE SUBSTR": lambda: [key(), offset(), offset()],
    "RENAME RENAMENX": lambda: [key(), key()],
    "EXPIRE PEXPIRE": lambda: [key(), span()] + conditions(),
    "DBSIZE RANDOMKEY TIME": list,
}.items():
    ON_KEYS |= dict.fromkeys(names.split(), arguments)

# These pass their arguments on as a command.
FORWARDERS = [
    "return redis.call(unpack(ARGV))",
    "return redis.pcall(unpack(ARGV))",
    "redis.setresp(3) return redis.pcall(unpack(ARGV))",
]
# Each takes two keys and a value.
SCRIPTS = [
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0",
    "local n = redis.call('incr', KEYS[1]) redis.call('set', KEYS[2], n * 0.5) return {n, #KEYS}",
    "redis.call('set', KEYS[1], ARGV[1]) redis.call('incr', KEYS[2]) error('late')",
    "redis.call('set', KEYS[1], 1) redis.call('del', KEYS[2]) return #redis.call('keys', '*')",
    "return {1, 2.9, -2.9, 'a', true, false, {ok = 'fine'}, {{}}, nil, 5}",
    "return {{double = 1.5}, {map = {a = 1}}, {set = {b = true}}, {err = 'NO good'}}",
    "redis.setresp(3) return {true, false, type(redis.call('get', KEYS[1]))}",
    "return {type(redis.call('get', KEYS[1])), redis.call('type', KEYS[1]).ok, ARGV[1]}",
    "return {redis.error_reply('one'), redis.error_reply('TWO words'), redis.status_reply('x')}",
    "return {pcall(redis.call, 'incr', KEYS[1])}",
    "return {xpcall(function() error('x', 0) end, function(e) return e .. 'y' end)}",
    "return {redis.sha1hex(ARGV[1]), bit.bxor(#ARGV[1], 5), math.max(1, 2), _VERSION}",
    'return cjson.encode(cjson.decode(\'[1, 2.5, null, {"a": "b"}]\'))',
    "return {ARGV[1]:find('%d+'), ARGV[1]:find('1', -3, true), ARGV[1]:gsub('(%w)%1?', '%1')}",
    "return {string.match(KEYS[1], '^(%a*):?(%d-)$'), ('f(a(b))'):match('%f[%p]%b()')}",
    "local t = {} for w in KEYS[1]:sub(1, 9):gmatch('[^:]') do table.insert(t, 1, w:byte()) end"
    " table.sort(t) return table.concat(t, ',')",
    "#!lua flags=no-writes\nreturn redis.call('set', KEYS[1], 1)",
    "redis.set_repl(redis.REPL_ALL) collectgarbage() return {{big_number = '12'}, bit.tohex(255, -3)}",
    "leak = 1",
    "return leak",
    "string.rep = nil",
    "return redis.call('multi')",
    "return redis.call()",
    "return redis.call('get', {})",
    "return (",
    "",
]


def digest(script):
    return hashlib.sha1(script.encode()).hexdigest()


def run_script(by_digest):
    if dice.random() < 0.5:
        script, rest = dice.choice(FORWARDERS), [0] + on_keys()
    else:
        script = dice.choice(SCRIPTS)
        rest = [dice.choice([2] * 20 + [-1, 9, "one"]), key(), key(), value()]
    if by_digest and dice.random() < 0.05:
        script = "never sent"
    return [any_case(digest(script).upper()) if by_digest else script] + rest


def reload_scripts():
    """A command that runs again may find a script that a later one has brought. So all are known."""
    scripts = SCRIPTS + FORWARDERS
    asked = make("SCRIPT", ["EXISTS", digest(dice.choice(scripts)), "x"])
    loads = [make("SCRIPT", ["LOAD", script]) for script in scripts]
    return [make("SCRIPT", ["FLUSH"]), asked, *loads, asked]


OTHERS = {
    "EVAL": lambda: run_script(False),
    "EVAL_RO": lambda: run_script(False),
    "EVALSHA": lambda: run_script(True),
    "EVALSHA_RO": lambda: run_script(True),
    "UNWATCH": list,
    "INFO": list,
    "WAIT": lambda: [0, dice.choice([0, 5, -1, "one"])],
    "CONFIG": lambda: ["GET", dice.choice(["databases", "maxmemory-pol*", "nosuch"])],
    "COMMAND": lambda: ["GETKEYS", "MSET", *pairs()],
    "MEMORY": lambda: ["USAGE", key()],
    "SLOWLOG": lambda: [dice.choice(["GET", "LEN"])],
    "LATENCY": lambda: ["LATEST"],
    "ROLE": list,
}
# Not sent after MULTI.
RARE = {
    "FLUSHDB": lambda: options("SYNC", "ASYNC", most=1),
    "FLUSHALL": list,
    "AUTH": lambda: [dice.choice(["default", "DEFAULT", "nobody"]), value()],
    "HELLO": lambda: dice.choice([[], [2], [3], [3], [3, "SETNAME", "n"], [4]]),
    "RESET": list,
    "CLIENT": lambda: dice.choice([["GETNAME"], ["SETNAME", dice.choice(["a", "", "a b"])]]),
}
# QUIT ends the stream, and the rest come as transactions.
NAMES = {*ON_KEYS, *OTHERS, *RARE, "MULTI", "EXEC", "DISCARD", "WATCH", "SCRIPT", "QUIT"} - {
    "NOSUCH"
}


def make(name, arguments):
    return [word(item) for item in [any_case(name)] + arguments]


def on_keys():
    if dice.random() < 0.03:
        return make("SET", [short_key(), bytes(dice.choices(b"abc", k=dice.randint(0, 30)))])
    name = dice.choice(list(ON_KEYS) + ["SET"] * 8)
    arguments = ON_KEYS[name]()
    if dice.random() < 0.03:
        arguments = arguments[: dice.randint(0, len(arguments))]
    elif dice.random() < 0.03:
        arguments.append("extra")
    return make(name, arguments)


def any_of(table):
    name = dice.choice(list(table) + [name for name in table if name.startswith("EVAL")] * 3)
    return make(name, table[name]())


def command():
    return on_keys() if dice.random() < 0.8 else any_of(OTHERS)


def transaction():
    """Redis also counts a write that leaves a watched key as it was, so none of those is sent."""
    commands = []
    if dice.random() < 0.5:
        commands += [make("WATCH", keys(6))]
        for _ in range(dice.randint(0, 3)):
            name = dice.choice(["GET", "APPEND", "DEL", "SETNX", "UNWATCH"])
            commands += [make(name, (ON_KEYS | OTHERS)[name]())]
    commands += [[b"MULTI"]] + [command() for _ in range(dice.randint(0, 6))]
    odd = [
        [b"MULTI"],
        [b"WATCH", b"a"],
        [b"FLUSHDB"],
        [b"RESET"],
        [b"EXEC", b"extra"],
        [b"DISCARD"],
    ]
    return commands + dice.choices(odd, k=dice.random() < 0.2) + [[b"EXEC"], [b"UNWATCH"]]


def some_commands():
    chance = dice.random()
    if chance > 0.99:
        name = dice.choice(["INCR", "DECR", "INCRBY", "DECRBY"])
        return several(lambda: [[name.encode(), *map(word, ON_KEYS[name]())]], 2, 9)
    if chance < 0.001:
        return reload_scripts()
    return transaction() if chance < 0.08 else [any_of(RARE) if chance < 0.1 else command()]
