"""A PEP 517 backend that builds librpkv and the module with the project's Makefile.

It builds in a temporary folder, unless RPKV_BUILD names one whose objects it should reuse.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent / "rpkv"
ROOT = PACKAGE.parents[2]
OLDEST_PYTHON = (3, 10)

PACKAGE_OF_HEADER = {
    "stdio.h": "libc6-dev",
    "Python.h": "python3-dev",
    "librpma.h": "librpma-dev",
    "rdma/rdma_cma.h": "librdmacm-dev",
    "infiniband/verbs.h": "libibverbs-dev",
    "libpmemobj.h": "libpmemobj-dev",
    "libpmem.h": "libpmem-dev",
    "xxhash.h": "libxxhash-dev",
    "sodium.h": "libsodium-dev",
    "openssl/ssl.h": "libssl-dev",
}


class UnsupportedOperation(Exception):
    """PEP 517's way to say that only wheels are built."""


def missing_packages() -> list[str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    missing = [] if shutil.which("make") else ["make"]
    if not shutil.which(compiler[0]):
        return [*missing, "gcc", *PACKAGE_OF_HEADER.values()]
    probe = [*compiler, *shlex.split(os.environ.get("CPPFLAGS", "")), "-E", "-x", "c", os.devnull]
    probe += ["-isystem", sysconfig.get_path("include")]
    for header, package in PACKAGE_OF_HEADER.items():
        if subprocess.run([*probe, "-include", header], capture_output=True).returncode != 0:
            missing.append(package)
    return missing


def check_machine() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("rpkv needs Python {}.{} or later.".format(*OLDEST_PYTHON))
    if not (ROOT / "client" / "rpkv.h").exists():
        sys.exit("rpkv's module is built from the whole checkout; install client/python in place.")
    if missing := missing_packages():
        sys.exit(f"rpkv cannot be built yet. On Debian, run: sudo apt install {' '.join(missing)}")


def compile_module(scratch: Path) -> Path:
    module = scratch / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    build = Path(os.environ.get("RPKV_BUILD") or scratch).resolve()
    command = ["make", "--silent", f"-j{len(os.sched_getaffinity(0))}"]
    command += ["-f", "Makefile", "-f", "client/python/module.mk", str(module)]
    command += [f"BUILD={build}", f"MODULE={module}", f"CFLAGS=-O2 {os.environ.get('CFLAGS', '')}"]
    command += [f"PYTHON_INCLUDE={sysconfig.get_path('include')}"]
    # The options of a make that runs pip are not meant for this one.
    if subprocess.run(command, cwd=ROOT, env={**os.environ, "MAKEFLAGS": ""}).returncode != 0:
        sys.exit(
            "rpkv did not build. If a header or a library is missing above, "
            "`tools/scripts/install-packages.sh build` installs the Debian packages."
        )
    return module


def release() -> str:
    header = (ROOT / "kv" / "base" / "rpkv_base.h").read_text(encoding="utf-8")
    return str(re.findall(r'#define RPKV_VERSION "(.*)"', header)[0])


def wheel_tag() -> str:
    python = "cp{}{}".format(*sys.version_info)
    return f"{python}-{python}{sys.abiflags}-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"


def description() -> dict[str, bytes]:
    """The files of the dist-info folder, but for its RECORD."""
    metadata = [
        "Metadata-Version: 2.1",
        "Name: rpkv",
        f"Version: {release()}",
        "Summary: A durable key-value store, embedded or across a network",
        "License: BSD-3-Clause",
        "Requires-Python: >={}.{}".format(*OLDEST_PYTHON),
    ]
    wheel = [
        "Wheel-Version: 1.0",
        "Generator: rpkv",
        "Root-Is-Purelib: false",
        f"Tag: {wheel_tag()}",
    ]
    return {
        "METADATA": "\n".join([*metadata, ""]).encode(),
        "WHEEL": "\n".join([*wheel, ""]).encode(),
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
    }


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    check_machine()
    with tempfile.TemporaryDirectory(prefix="rpkv-build.") as scratch:
        paths = [
            *sorted(PACKAGE.glob("*.py*")),
            PACKAGE / "py.typed",
            compile_module(Path(scratch)),
        ]
        files = {f"rpkv/{path.name}": path.read_bytes() for path in paths}
    info = f"rpkv-{release()}.dist-info"
    files |= {f"{info}/{name}": content for name, content in description().items()}
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel_name = f"rpkv-{release()}-{wheel_tag()}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the module needs the whole checkout; build a wheel from that")
