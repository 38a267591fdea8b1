# ruby_redis.rb PORT: ruby-redis with its defaults.
require "redis"

def expect(actual, expected)
  raise "#{actual.inspect}, not #{expected.inspect}" unless actual == expected
end

store, other = Array.new(2) { Redis.new(host: "127.0.0.1", port: Integer(ARGV[0])) }
expect(store.multi { |queue| [queue.set("a", 1), queue.incr("a")] }, ["OK", 2])
store.watch("a")
other.set("a", 5)
expect(store.multi { |queue| queue.incr("a") }, nil)
expect(store.pipelined { |queue| [queue.incr("a"), queue.get("a")] }, [6, "6"])
