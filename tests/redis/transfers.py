"""transfers.py PORT: moves money in each way until a file `stop` is there, across kills.

Each way logs its transfers in a file of its name, and counts them in the store in the same
transaction. tests/programs/teller.c does the like as a native client.
"""

import random
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from wire import expect

ACCOUNTS = [f"account:{i}" for i in range(8)]
TOTAL = 8000
MOVE = """
local from, to = tonumber(redis.call('get', KEYS[1])), tonumber(redis.call('get', KEYS[2]))
redis.call('set', KEYS[1], from - ARGV[1])
redis.call('set', KEYS[2], to + ARGV[1])
return redis.call('incr', KEYS[3])"""
ADD_UP = """
local total = 0
for _, key in ipairs(redis.call('keys', 'account:*')) do total = total + redis.call('get', key) end
return total"""
DEPTH = 10


def by_watch(store, dice):
    source, target = dice.sample(ACCOUNTS, 2)

    def move(pipeline):
        balances = int(pipeline.get(source)), int(pipeline.get(target))
        pipeline.multi()
        pipeline.set(source, balances[0] - 5).set(target, balances[1] + 5).incr("by_watch")

    return [store.transaction(move, source, target)[-1]]


def by_script(store, dice):
    return [store.eval(MOVE, 3, *dice.sample(ACCOUNTS, 2), "by_script", dice.randint(1, 9))]


def by_pipeline(store, dice):
    pipeline = store.pipeline(transaction=False)
    for _ in range(DEPTH):
        pipeline.eval(MOVE, 3, *dice.sample(ACCOUNTS, 2), "by_pipeline", 1).mget(ACCOUNTS)
    replies = pipeline.execute()
    expect({sum(map(int, balances)) for balances in replies[1::2]}, {TOTAL})
    return replies[::2]


def audits(store, dice):
    pipeline = store.pipeline()
    for account in ACCOUNTS:
        pipeline.get(account)
    expect(sum(map(int, pipeline.execute())), TOTAL)
    expect(store.eval(ADD_UP, 0), TOTAL)
    return [store.incr("audits")]


def repeat(port, way):
    """The counts rise by one. Only across a kill may they skip some that were not answered."""
    # From release 6 on, the library would by itself repeat a command that got no answer.
    store = redis.Redis(port=port, retry=Retry(NoBackoff(), 0))
    dice, last, unanswered = random.Random(1), 0, 0
    with open(way.__name__, "a", buffering=1) as log:
        while not Path("stop").exists():
            try:
                counts = way(store, dice)
            except redis.ConnectionError:
                unanswered = DEPTH
                time.sleep(0.01)
                continue
            # The library itself repeats a watched transaction whose connection is lost.
            assert last < counts[0] <= last + 1 + unanswered + (way is by_watch), (last, counts)
            expect(counts, list(range(counts[0], counts[0] + len(counts))))
            last, unanswered = counts[-1], 0
            print(last, file=log)
    assert int(store.get(way.__name__)) >= last


def main(port):
    with ThreadPoolExecutor(4) as pool:
        ways = [by_watch, by_script, by_pipeline, audits]
        runs = [pool.submit(repeat, int(port), way) for way in ways]
        # At once, since the case may end this process as soon as the others stop.
        if error := next(as_completed(runs)).exception():
            traceback.print_exception(error)
        Path("stop").touch()
        for run in runs:
            run.result()
    expect(sum(map(int, redis.Redis(port=int(port)).mget(ACCOUNTS))), TOTAL)


main(*sys.argv[1:])
