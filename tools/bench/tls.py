"""tls:// beside tcp://, on one server."""

from __future__ import annotations

from functools import partial

from measure import Run, alternate, load, operate, ratio
from rig import Rig, output_of, tool
from table import Table, cpu_of, rate_of, ratio_text

TARGET = 0.7


def measure_tls(rig: Rig, rounds: int) -> Table:
    folder = rig.folder("tmpfs")
    certificate, key = str(folder / "server.pem"), str(folder / "server.key")
    output_of(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bench"]
        + ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    )
    command = [tool("kvserver"), "--pool", str(folder / "pool"), "--size", rig.pool_size(3)]
    command += ["--listen", "tcp://127.0.0.1:0", "--listen", "tls://127.0.0.1:0"]
    server = rig.start([*command, "--tls-cert", certificate, "--tls-key", key], 2, prefault=True)
    load(server.address("tcp"), rig.keys, "--depth", "64")

    flags: dict[str, list[str]] = {"tcp": [], "tls": ["--tls-ca", certificate]}
    cases: list[str] = []
    runs: dict[str, Run] = {}
    for operation in ("put", "get"):
        for depth in ("1", "64"):
            cases.append(f"{operation}, depth {depth}")
            for scheme, trust in flags.items():
                runs[f"{scheme} {cases[-1]}"] = partial(
                    operate, rig, server.address(scheme), operation, "--depth", depth, *trust
                )
    results = alternate(runs, 2 * rounds + 1)
    header = ["case", "tls://, ops/s", "CPU/op", "tcp://, ops/s", "CPU/op", "ratio", "target"]
    table = Table("TLS", header)
    for case in cases:
        ours, plain = results[f"tls {case}"], results[f"tcp {case}"]
        row = [case, rate_of(ours), cpu_of(ours), rate_of(plain), cpu_of(plain)]
        table.rows.append([*row, *ratio_text(ratio(ours, plain), TARGET)])
    return table
