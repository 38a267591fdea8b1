# twemproxy (Debian's nutcracker) before three kvservers. See docs/sharding.md.
rpkv:
  listen: 127.0.0.1:22121
  redis: true

  # The text of the servers' --auth-file. The proxy then asks its clients for it too.
  # redis_auth: "SECRET"

  # These, with the servers' names and weights, decide where a key lives. Never change them
  # once there are keys.
  hash: murmur
  hash_tag: "{}"
  distribution: ketama

  # Ejecting a server would move its keys to the others. They would seem lost while it is away,
  # and the writes acknowledged meanwhile would be lost when it returns. An error is better.
  auto_eject_hosts: false

  # A second connection could reorder a client's pipelined commands.
  server_connections: 1

  # In milliseconds. Without it a request to a silent machine waits for ever.
  timeout: 5000

  # HOST:PORT:WEIGHT NAME. Keys follow the name, so a server may move to another address.
  servers:
    - 127.0.0.1:7301:1 shard1
    - 127.0.0.1:7302:1 shard2
    - 127.0.0.1:7303:1 shard3
