"""All that is needed to open a store again, in another process too."""

from __future__ import annotations

import os
import re
from typing import NamedTuple, Union

from ._errors import ArgumentTypeError, InvalidError

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

# In the order of the enums in rpkv_base.h.
METHODS = ("auto", "apm", "gpspm")
WAITS = ("adaptive", "busy", "sleep")
READS = ("auto", "one-sided", "served")

LONGEST_SOCKET_PATH = 107


class Settings(NamedTuple):
    """native/handle.c reads the fields in this order."""

    address: bytes
    auth_file: bytes | None
    tls_ca_file: bytes | None
    tls_cert_file: bytes | None
    tls_key_file: bytes | None
    writer_name: bytes | None
    pool_size: int
    max_value: int
    method: int
    wait: int
    reads: int
    timeout_ms: int
    require_power_loss: bool
    read_only: bool
    background_thread: bool


def c_string(text: Path, name: str) -> bytes:
    try:
        encoded = os.fsencode(text)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be a str, not {type(text).__name__}") from None
    except UnicodeError as error:
        raise InvalidError(f"{name} cannot be encoded: {error}") from None
    if b"\0" in encoded:
        raise InvalidError(f"{name} holds a NUL; leave that out")
    return encoded


def anchored(path: bytes) -> bytes:
    """So that it names the same file after a chdir. A network address stays as it is."""
    if re.match(rb"/|[^:/]*://", path):
        return path
    try:
        return os.path.join(os.getcwdb(), path)
    except OSError:
        return path


def anchored_address(address: bytes) -> bytes:
    """Also the sockets of shm://, where the whole path is not too long for one."""

    def anchor(socket: re.Match[bytes]) -> bytes:
        path = anchored(socket[2])
        return socket[1] + path if len(path) <= LONGEST_SOCKET_PATH else socket[0]

    if not re.match(rb"[^:/]*://", address):
        return anchored(address)
    return re.sub(rb"(?is)((?:^|,)shm://)(.+?)(?=,[a-z]+://|\Z)", anchor, address)
