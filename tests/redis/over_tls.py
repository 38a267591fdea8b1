"""over_tls.py PORT PASSWORD: python3-redis on rediss://, which trusts the file ca.pem."""

import random
import sys

import redis
from wire import expect

store = redis.Redis.from_url(
    f"rediss://127.0.0.1:{sys.argv[1]}", password=sys.argv[2], ssl_ca_certs="ca.pem"
)
value = random.Random(1).randbytes(1 << 20)
expect(store.pipeline().set("large", value).strlen("large").execute(), [True, len(value)])
# More than the sockets hold, so the server's sends are cut short.
pipeline = store.pipeline(transaction=False)
for _ in range(40):
    pipeline.get("large").incr("count")
expect(pipeline.execute(), [item for turn in range(1, 41) for item in (value, turn)])
