"""Scratch folders and the servers in them. All are gone when the rig closes."""

from __future__ import annotations

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
PATIENCE_SECONDS = 600
# Pools are prefaulted, by libpmemobj's own setting. On a disk that would only dirty every page.
PREFAULT = {"PMEMOBJ_CONF": "prefault.at_open=1"}


class BenchError(Exception):
    """A program failed, so that no figure can be given."""


@dataclass
class Server:
    process: subprocess.Popen[str]
    addresses: list[str]

    def address(self, scheme: str) -> str:
        return next(address for address in self.addresses if address.startswith(scheme))

    def private_bytes(self) -> float:
        """Without the pool's own pages."""
        total = 0
        counted = False
        for line in Path(f"/proc/{self.process.pid}/smaps").read_text().splitlines():
            if re.match(r"[0-9a-f]+-[0-9a-f]+ ", line):
                counted = " /" not in line or "memfd:" in line
            elif counted and line.startswith("Rss:"):
                total += int(line.split()[1]) << 10
        return total

    def kill(self) -> None:
        kill_with_children(self.process)


def kill_with_children(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def tool(name: str) -> str:
    return str(BUILD / "bin" / name)


def output_of(command: list[str], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(environment or {})}
    )
    if done.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed: {done.stderr.strip()}")
    return done.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def answers_ping(path: Path) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith(b"+PONG")
    except OSError:
        return False


class Rig:
    def __init__(self, keys: int, seconds: int) -> None:
        self.keys = keys
        self.seconds = seconds
        self.parents = {"tmpfs": "/dev/shm", "disk": os.environ.get("TMPDIR", "/var/tmp")}
        self.folders: list[Path] = []
        self.processes: list[subprocess.Popen[str]] = []

    def __enter__(self) -> Rig:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            kill_with_children(process)
        for folder in self.folders:
            shutil.rmtree(folder, ignore_errors=True)

    def folder(self, medium: str) -> Path:
        parent = self.parents[medium]
        is_tmpfs = output_of(["stat", "-f", "-c", "%T", parent]).strip() == "tmpfs"
        if medium == "tmpfs" and not is_tmpfs:
            raise BenchError(f"{parent} is not tmpfs; mount one there")
        if medium == "disk" and is_tmpfs:
            raise BenchError(f"{parent} is tmpfs; set TMPDIR to a folder on a disk")
        self.folders.append(Path(tempfile.mkdtemp(prefix="rpkv-bench.", dir=parent)))
        return self.folders[-1]

    def pool_size(self, times_the_keys: float) -> str:
        """A key of 16 bytes with a value of 100 takes 176."""
        return str(max(int(self.keys * 176 * times_the_keys), 64 << 20))

    def start(self, command: list[str], listeners: int, prefault: bool = False) -> Server:
        """For a program that prints `ready ADDRESS` for each listener."""
        environment = {**os.environ, **(PREFAULT if prefault else {})}
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment,
                start_new_session=True,
            )
            self.processes.append(process)
            assert process.stdout is not None
            lines = [process.stdout.readline() for _ in range(listeners)]
            if not all(line.startswith("ready ") for line in lines):
                log.seek(0)
                raise BenchError(f"{' '.join(command)} did not start: {log.read().strip()}")
        return Server(process, [line.removeprefix("ready ").strip() for line in lines])

    def kvserver(
        self,
        folder: Path,
        size: str | None,
        *options: str,
        prefault: bool = False,
        redis_listener: bool = False,
    ) -> Server:
        listeners = ["tcp://127.0.0.1:0", f"shm://{folder}/socket"]
        listeners += ["redis://127.0.0.1:0"] if redis_listener else []
        command = [tool("kvserver"), "--pool", str(folder / "pool"), *options]
        command += ["--size", size] if size is not None else []
        for listener in listeners:
            command += ["--listen", listener]
        return self.start(command, len(listeners), prefault)

    def redis(self, folder: Path, *options: str) -> Server:
        port = free_port()
        path = folder / "redis.sock"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
        command += ["--unixsocket", str(path), "--save", "", "--logfile", "redis.log"]
        command += ["--appendonly", "yes", "--appendfsync", "always", *options]
        process = subprocess.Popen(command, text=True, start_new_session=True)
        self.processes.append(process)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not answers_ping(path):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{' '.join(command)} did not start")
            time.sleep(0.005)
        return Server(process, [f"redis://127.0.0.1:{port}", f"redis://{path}"])
