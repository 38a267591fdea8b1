"""library.py PORT [PASSWORD]: python3-redis, as an application uses it."""

import sys

import redis
from wire import expect


def expect_refusal(call, kind):
    try:
        call()
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


def main(port, password=None):
    store = redis.Redis("127.0.0.1", int(port), password=password, client_name="test")
    expect(store.ping(), True)
    expect(store.set(b"\0key", b"\xff\r\n", ex=1000, nx=True), True)
    expect(store.set(b"\0key", "other", nx=True), None)
    assert 0 < store.ttl(b"\0key") <= 1000
    expect(store.set(b"\0key", "new", get=True), b"\xff\r\n")
    expect(store.pttl(b"\0key"), -1)
    expect(store.mset({f"key:{i}": i for i in range(500)}), True)
    expect(store.mget("key:7", "absent"), [b"7", None])
    expect(set(store.scan_iter("key:4?")), {b"key:4%d" % i for i in range(10)})
    expect((store.incr("key:7", 5), store.decr("key:7")), (12, 11))
    expect((store.expire("key:7", 1000), store.exists("key:7", "absent")), (True, 1))
    expect(store.delete("key:7", "absent"), 1)
    expect((store.dbsize(), store.info()["db0"]["keys"]), (500, 500))
    pipeline = store.pipeline(transaction=False)
    for _ in range(1000):
        pipeline.incr("count")
    expect(pipeline.execute(), list(range(1, 1001)))
    expect_refusal(lambda: store.lpush("list", 1), redis.ResponseError)
    expect(store.echo("still here"), b"still here")
    if password:
        named = redis.Redis.from_url(f"redis://default@127.0.0.1:{port}/0", password=password)
        expect(named.get("count"), b"1000")
        expect_refusal(redis.Redis("127.0.0.1", int(port)).ping, redis.AuthenticationError)


main(*sys.argv[1:])
