"""Shared plumbing. Import this before any peer: it sets their environment."""

import argparse
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path
from typing import Any

# No telemetry, update checks or cloud credential probing; loopback only.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    LITDATA_DISABLE_VERSION_CHECK="1",
    ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY="false",
    GLOO_SOCKET_IFNAME="lo",
)
# Parallelism comes from each loader's workers, not from pools nested inside them.
for name in ("OMP", "MKL", "OPENBLAS"):
    os.environ.setdefault(f"{name}_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

import psutil  # noqa: E402

CACHE = Path(os.environ.get("BATCHLINE_PEERS_CACHE", "~/.cache/batchline-peers")).expanduser()
MIB = 1 << 20
LONGEST_WARM_UP_SECONDS = 1.5
# Workers finish their batches in bursts, so a few batches say little.
LEAST_BATCHES = 12

Args = argparse.Namespace
Batches = Iterable[Any]


def parser(doc: str | None, peers: Iterable[str], data: bool = True) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=doc)
    if data:
        result.add_argument("data", type=Path)
    result.add_argument("peer", choices=list(peers))
    return result


def throughput_parser(
    doc: str | None, peers: Iterable[str], data: bool = True
) -> argparse.ArgumentParser:
    result = parser(doc, peers, data)
    result.add_argument("--workers", type=int, default=2)
    result.add_argument("--seconds", type=float, default=3.0, help="how long to measure")
    return result


def prepared(kind: str, sources: Iterable[str | Path], write: Callable[[Path], object]) -> Path:
    """A folder that holds `sources` in a peer's own format, written once and kept in the cache."""
    stamps = [(str(path), os.stat(path).st_size, os.stat(path).st_mtime_ns) for path in sources]
    folder = CACHE / "prepared" / f"{kind}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        try:
            write(draft)
            os.sync()  # Or the kernel would write it back during a measurement.
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def tree() -> list[psutil.Process]:
    me = psutil.Process()
    return [me, *me.children(recursive=True)]


def tree_cpu() -> float:
    """User and system seconds of this process and its descendants, living or reaped."""
    return float(sum(sum(process.cpu_times()[:4]) for process in tree()))


def machine_cpu() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system + times.steal)


def emit(**results: object) -> None:
    print(json.dumps(results), flush=True)


def measure(batches: Iterator[Sized], warm_batches: int, seconds: float) -> None:
    """Reports a loader in its steady state, under the keys that `batchline bench` uses."""
    start = time.perf_counter()
    for _ in range(warm_batches):
        next(batches)
        if time.perf_counter() - start > LONGEST_WARM_UP_SECONDS:
            break
    machine, cpu, start = machine_cpu(), tree_cpu(), time.perf_counter()
    count, samples, wall = 0, 0, 0.0
    while wall < seconds or count < LEAST_BATCHES:
        count += 1
        samples += len(next(batches))
        wall = time.perf_counter() - start
    cpu = tree_cpu() - cpu
    other_cores = max(0.0, (machine_cpu() - machine - cpu) / wall)
    emit(samples=samples, seconds=wall, cpu_seconds=cpu, other_cores=other_cores)


def epochs(loader: Batches) -> Iterator[Any]:
    while True:
        yield from loader


def import_grain() -> Any:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    return grain
