// node_redis.js PORT: node-redis with its defaults.
const assert = require("assert");
const { createClient, WatchError } = require("redis");

async function main() {
  const url = `redis://127.0.0.1:${process.argv[2]}`;
  const [store, other] = [createClient({ url }), createClient({ url })];
  await Promise.all([store.connect(), other.connect()]);
  assert.deepEqual(await store.multi().set("a", "1").incr("a").get("b").exec(), ["OK", 2, null]);
  await store.watch("a");
  await other.set("a", "5");
  await assert.rejects(store.multi().incr("a").exec(), WatchError);
  const sums = await Promise.all(Array.from({ length: 100 }, () => store.incr("a")));
  assert.equal(sums[99], 105);
  assert.equal(await store.eval("return redis.call('get', KEYS[1])", { keys: ["a"] }), "105");
  await Promise.all([store.quit(), other.quit()]);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
