"""Opening a store."""

from __future__ import annotations

from typing import Literal

from ._arguments import choice, milliseconds, whole
from ._settings import METHODS, READS, WAITS, Path, Settings, anchored, anchored_address, c_string
from ._store import Store


def optional_file(path: Path | None, name: str) -> bytes | None:
    return None if path is None else anchored(c_string(path, name))


def open(
    address: Path,
    create: bool = False,
    *,
    pool_size: int = 0,
    max_value: int = 0,
    read_only: bool = False,
    require_power_loss: bool = False,
    background_thread: bool = False,
    timeout: float = 10,
    auth_file: Path | None = None,
    tls_ca_file: Path | None = None,
    tls_cert_file: Path | None = None,
    tls_key_file: Path | None = None,
    writer_name: str | None = None,
    method: Literal["auto", "apm", "gpspm"] = "auto",
    reads: Literal["auto", "one-sided", "served"] = "auto",
    wait: Literal["adaptive", "busy", "sleep"] = "adaptive",
) -> Store:
    """Opens a pool's path in this process, or a server's address such as tcp://HOST:PORT.

    `create` makes a missing pool, with `pool_size` and `max_value` in bytes (0: 256 MiB and 1 MiB).
    `timeout` is in seconds, for opening and for each call. The rest are as in rpkv_options.
    """
    given = c_string(address, "the address")
    settings = Settings(
        anchored_address(given),
        optional_file(auth_file, "auth_file"),
        optional_file(tls_ca_file, "tls_ca_file"),
        optional_file(tls_cert_file, "tls_cert_file"),
        optional_file(tls_key_file, "tls_key_file"),
        None if writer_name is None else c_string(writer_name, "writer_name"),
        whole(pool_size, "pool_size"),
        whole(max_value, "max_value"),
        choice(method, "method", METHODS),
        choice(wait, "wait", WAITS),
        choice(reads, "reads", READS),
        milliseconds(timeout, "timeout", 2**32 - 1),
        bool(require_power_loss),
        bool(read_only),
        bool(background_thread),
    )
    store = Store(settings)
    # As it was given, so that the library can tell HOST:PORT from a file's name.
    store._open(given, create)
    return store
