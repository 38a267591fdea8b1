"""python_software.py PORT: redis-py, limits, Django and Flask, as applications use them."""

import importlib.util
import sys

import django
import flask
import flask_caching
import flask_session
import limits
import redis
from django.conf import settings

URL = f"redis://127.0.0.1:{sys.argv[1]}/0"


def use_redis_py(**options):
    store = redis.Redis.from_url(URL, **options)
    assert store.flushdb()
    replies = store.pipeline().set("a", 1).incr("a").expire("a", 99).get("a").execute()
    assert replies == [True, 2, True, b"2"], replies
    lock = store.lock("lock", timeout=100)
    assert lock.acquire() and not store.lock("lock").acquire(blocking=False)
    assert lock.extend(100) and store.ttl("lock") > 100 and lock.reacquire()
    lock.release()
    assert not store.exists("lock")
    assert store.incrbyfloat("a", 0.5) == 2.5 and store.info()["db0"]["expires"] == 1
    assert store.command()["mset"]["step_count"] == 2


def use_limits():
    storage = limits.storage.storage_from_string(URL)
    limiter, rule = limits.strategies.FixedWindowRateLimiter(storage), limits.parse("2/day")
    assert [limiter.hit(rule, "user") for _ in range(3)] == [True, True, False]
    assert storage.reset() == 1 and limiter.hit(rule, "user")


def use_django():
    own = "django.core.cache.backends.redis.RedisCache"
    backend = "django_redis.cache.RedisCache" if importlib.util.find_spec("django_redis") else own
    settings.configure(SECRET_KEY="key", CACHES={"default": {"BACKEND": backend, "LOCATION": URL}})
    django.setup()
    from django.contrib.sessions.backends.cache import SessionStore
    from django.core.cache import cache

    cache.set_many({"a": 1, "b": [2]}, timeout=100)
    assert cache.get_many(["a", "b", "c"]) == {"a": 1, "b": [2]}
    assert cache.incr("a") == 2 and not cache.add("a", 0) and cache.touch("a", None)
    session = SessionStore()
    session["user"] = "someone"
    session.create()
    assert SessionStore(session.session_key)["user"] == "someone"
    cache.clear()
    assert cache.get("a") is None


def use_flask():
    app = flask.Flask("app")
    app.config.update(SESSION_TYPE="redis", SESSION_REDIS=redis.Redis.from_url(URL))
    cache = flask_caching.Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": URL})
    assert cache.add("a", 1) and not cache.add("a", 2)
    cache.set_many({"b": 2, "c": 3})
    assert cache.get_many("a", "b") == [1, 2] and cache.has("c")
    assert cache.clear() and cache.get("a") is None
    flask_session.Session(app)

    @app.route("/")
    def count():
        flask.session["visits"] = flask.session.get("visits", 0) + 1
        return str(flask.session["visits"])

    browser = app.test_client()
    assert [browser.get("/").data for _ in range(2)] == [b"1", b"2"]


use_redis_py()
if redis.VERSION >= (5,):
    use_redis_py(protocol=3)
use_limits()
use_django()
use_flask()
