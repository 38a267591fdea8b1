"""The curves on the page. Each point is one run."""

from __future__ import annotations

from chart import Chart
from measure import Results, typical, wire
from rig import Rig, tool
from stores import by_redis, served

SIZES = [64, 256, 1024, 4096, 16384, 65536, 262144]
DEPTHS = [1, 4, 16, 64, 256]
THREADS = [1, 2, 4, 8]
PERCENTILES = ["50", "90", "99", "99.9", "99.99", "99.999"]
POINT_SECONDS = 0.2


def latency_by_size(rig: Rig) -> Chart:
    folder = rig.folder("tmpfs")
    listening = ["wire", "--listen", f"shm://{folder}/wire", "--scratch", str(folder / "scratch")]
    listener = rig.start([tool("kvbench"), *listening], 1, prefault=True)
    labels = [f"{size >> 10}K" if size >= 1024 else str(size) for size in SIZES]
    chart = Chart("Median latency by size, on the wire over shm://", "bytes", "ns", labels)
    for method in ("apm", "gpspm"):
        sizes = ",".join(map(str, SIZES))
        samples = wire(listener.addresses[0], method, POINT_SECONDS, "--sizes", sizes)
        chart.series[method.upper()] = [sample.percentiles_ns["50"] for sample in samples]
    listener.kill()
    return chart


def throughput_by(rig: Rig, what: str, option: str, counts: list[int]) -> Chart:
    labels = [str(count) for count in counts]
    chart = Chart(f"Durable puts by {what}, on tmpfs", what, "ops/s", labels)
    for scheme in ("shm", "tcp"):
        chart.series[f"rpkv, {scheme}://"] = [
            served(rig, scheme, "tmpfs", "adaptive", "put", option, label).rate for label in labels
        ]
    chart.series["Redis, TCP"] = [
        by_redis(rig, 0, "tmpfs", "put", option, label).rate for label in labels
    ]
    return chart


def percentiles(results: Results) -> Chart:
    chart = Chart("Latency of a durable put, on tmpfs", "percentile", "ns", PERCENTILES)
    for name in ("embedded put", "LMDB put", "shm put", "tcp put", "Redis put"):
        samples = results.get(f"{name}, tmpfs") or results.get(name)
        if samples:
            chart.series[name] = [typical(samples).percentiles_ns[p] for p in PERCENTILES]
    return chart


def sweep(rig: Rig) -> list[Chart]:
    return [
        latency_by_size(rig),
        throughput_by(rig, "depth", "--depth", DEPTHS),
        throughput_by(rig, "client threads", "--threads", THREADS),
    ]
