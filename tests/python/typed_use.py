"""A user's program, which mypy checks against the installed package. An unused ignore fails."""

from collections.abc import MutableMapping

import rpkv


def use(address: str) -> tuple[bytes, int, list[bytes]]:
    with rpkv.open(address, create=True, method="apm") as db:
        mapping: MutableMapping[bytes, bytes] = db
        db[bytearray(b"key")] = memoryview(b"value")
        db["key"] = b"value"  # type: ignore[index]
        db.get(b"key").decode()  # type: ignore[union-attr]
        db.put(b"key", b"value", ttl="1s")  # type: ignore[arg-type]
        return mapping[b"key"], db.read(b"key").version, [item.value for item in db.scan()]
