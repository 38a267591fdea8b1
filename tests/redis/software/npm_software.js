// npm_software.js PORT: packages that Debian lacks, with their defaults.
const assert = require("assert");
const { promisify } = require("util");
const { createClient } = require("redis");
const Redis = require("ioredis");
const Redlock = require("redlock");
const { RateLimiterRedis } = require("rate-limiter-flexible");
const { Keyv } = require("keyv");
const KeyvRedis = require("@keyv/redis").default;
const { RedisStore } = require("connect-redis");

const url = `redis://127.0.0.1:${process.argv[2]}`;

async function useIoredis() {
  const store = new Redis(url);
  const replies = await store.multi().set("io", 1).incr("io").exec();
  assert.deepEqual(replies.flat(), [null, "OK", null, 2]);

  const limiter = new RateLimiterRedis({ storeClient: store, points: 2, duration: 1000 });
  await limiter.consume("user");
  assert.equal((await limiter.consume("user")).remainingPoints, 0);
  await assert.rejects(limiter.consume("user"), { consumedPoints: 3 });

  const locks = new Redlock([store], { retryCount: 0 });
  const lock = await locks.lock("resource", 100000);
  await assert.rejects(locks.lock("resource", 100000), /attempts/);
  await (await lock.extend(200000)).unlock();
  assert.equal(await store.exists("resource"), 0);
  await store.quit();
}

async function useKeyv() {
  const cache = new Keyv(new KeyvRedis(url));
  await Promise.all([cache.set("a", { b: 1 }, 100000), cache.set("c", 2)]);
  assert.deepEqual(await cache.get("a"), { b: 1 });
  assert.deepEqual([await cache.delete("a"), await cache.get("a")], [true, undefined]);
  await cache.clear();
  assert.equal(await cache.get("c"), undefined);
  await cache.disconnect();
}

async function useSessions() {
  const client = await createClient({ url }).connect();
  const sessions = new RedisStore({ client });
  const call = (name, ...rest) => promisify(sessions[name]).call(sessions, ...rest);
  await call("set", "id", { cookie: {}, user: "someone" });
  assert.equal((await call("get", "id")).user, "someone");
  await call("clear");
  assert.equal(await call("length"), 0);
  await client.quit();
}

useIoredis()
  .then(useKeyv)
  .then(useSessions)
  .catch((error) => {
    console.error(error);
    process.exit(1);
  });
