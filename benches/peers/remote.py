#!/usr/bin/env python3
"""Reads photos from a local S3 server through a slow proxy, with batchline and with its peers."""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The one way for mypy to check two scripts of the same name.
    import peers.remote  # noqa: F401

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("BATCHLINE_PEERS_CACHE", "~/.cache/batchline-peers")).expanduser()
LATENCY_MS, CONNECTION_RATE, LINK_RATE = 30, 50_000_000, 100_000_000
BUCKET, KEY, SECRET = "peers", "test", "testsecret"
PATIENCE_SECONDS = 600
# A peer's best known setting comes first.
SETTINGS = {
    "litdata": [
        "--workers=2 --ahead=4 --downloads=8",
        "--workers=2 --ahead=4 --downloads=2",
        "--workers=2 --ahead=4 --downloads=1",
        "--workers=4 --ahead=4 --downloads=2",
    ],
    "mosaic": [
        "--workers=2 --ahead=2048 --shuffle-block=1024",
        "--workers=3 --ahead=2048 --shuffle-block=1024",
        "--workers=4 --ahead=2048 --shuffle-block=2048",
        "--workers=4 --ahead=512",
    ],
}
CONTENDERS = ["batchline", *SETTINGS]

Command = list[str | Path]
Environment = dict[str, str]


@dataclass
class Data:
    """The photos in one format, in a folder and under the folder's name in the bucket."""

    folder: Path
    samples: int

    @property
    def url(self) -> str:
        return f"s3://{BUCKET}/{self.folder.name}"

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.iterdir())


@dataclass
class Run:
    samples: int
    seconds: float
    first_batch_ms: float
    bytes: int
    requests: int
    peak_rss: int
    peak_unmapped: int

    @property
    def rate(self) -> float:
        return self.samples / self.seconds


def middle(runs: list[Run], field: str) -> float:
    return float(median(getattr(run, field) for run in runs))


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def environment(endpoint: str) -> Environment:
    """Dummy keys and loopback addresses, in place of any that the user has set."""
    unwanted = re.compile("AWS_|S3_|.*_proxy$", re.IGNORECASE)
    return {name: value for name, value in os.environ.items() if not unwanted.match(name)} | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "S3_ENDPOINT_URL": endpoint,
        "AWS_METADATA_ENDPOINT": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "MAX_WAIT_TIME": "20",  # LitData's, for a shard.
    }


def curl(*arguments: str | Path) -> bytes:
    command = ["curl", "-sf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]
    command += ["-u", f"{KEY}:{SECRET}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    return subprocess.check_output([*command, *arguments])


@contextmanager
def started(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that does not outlive the block, and neither do its children."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def seaweedfs(weed: str, folder: Path, port: int) -> Iterator[str]:
    folder.mkdir(parents=True, exist_ok=True)
    url, log_path = f"http://127.0.0.1:{port}", folder.with_suffix(".log")
    command: Command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3", "-s3.port.iceberg=0", "-volume.preStopSeconds=0"]
    for number, part in enumerate(["s3", "master", "volume", "filer"]):
        first = port + 2 * number
        command += [f"-{part}.port={first}", f"-{part}.port.grpc={first + 1}"]
    # Making a second volume soon after the start stalls uploads, or fails them.
    env = environment(url) | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with log_path.open("w") as out, started(command, env=env, stdout=out, stderr=out) as server:
        deadline = time.monotonic() + 60
        while server.poll() is None and time.monotonic() < deadline:
            try:
                if f"<Name>{BUCKET}<".encode() not in curl(url):
                    curl("-X", "PUT", f"{url}/{BUCKET}")
                curl("-X", "PUT", "-d", "ready", f"{url}/{BUCKET}/ready")
            except subprocess.CalledProcessError:
                time.sleep(0.2)
            else:
                yield url
                return
        sys.exit(f"SeaweedFS did not start; see {log_path}")


def memory_of(pid: int) -> tuple[int, int]:
    """The peak RSS so far, and the present RSS without mapped files."""
    lines = re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    size = {name: 1024 * int(value) for name, value in lines}
    return size.get("VmHWM", 0), size.get("VmRSS", 0) - size.get("RssFile", 0)


@dataclass
class Bench:
    args: argparse.Namespace
    server: str

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.args.work)

    def address(self, data: Data, file: Path) -> str:
        return f"{self.server}/{BUCKET}/{data.folder.name}/{file.name}"

    def peer_script(self, peer: str) -> Command:
        return [self.args.python, "-B", HERE / "peers/remote.py", peer]

    def data(self, contender: str, share: float = 1) -> Data:
        """Writes and uploads the photos, unless an earlier run has."""
        found = sorted(self.args.photos.resolve().rglob("*"))
        photos = [path for path in found if path.suffix.lower() in (".jpg", ".jpeg")]
        mean_size = sum(path.stat().st_size for path in photos) / len(photos)
        # Whole batches, also for each of four ranks.
        samples = 256 * math.ceil(share * self.args.gigabytes * 1e9 / mean_size / 256)
        data = Data(self.args.work / f"{contender}-{samples}-{mean_size:.0f}", samples)
        if data.folder.exists():
            return data
        log(f"writing {data.folder}")
        with self.scratch() as scratch:
            links, draft = Path(scratch, "links"), Path(scratch, "draft")
            for number in range(samples):
                photo = photos[number % len(photos)]
                (links / photo.parent.name).mkdir(parents=True, exist_ok=True)
                (links / photo.parent.name / f"{number}.jpg").symlink_to(photo)
            draft.mkdir()
            command = [*self.peer_script(contender), "write", links, draft]
            if contender == "batchline":
                command = [self.args.batchline, "pack", links, "--shard-size", "64M", "--shuffle"]
                command += ["-o", draft / "photos.bl"]
            subprocess.run(command, env=environment(self.server), stdout=sys.stderr, check=True)
            for file in draft.iterdir():
                curl("-T", file, self.address(data, file))
            draft.rename(data.folder)
        return data

    @contextmanager
    def proxy(self, link_rate: int) -> Iterator[str]:
        shape = map(str, (LATENCY_MS, CONNECTION_RATE, link_rate))
        command = [self.args.work / "proxy", self.server, *shape]
        with started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            yield process.stdout.readline().decode().strip()

    def run(self, proxy: str, *commands: Command, watch_memory: bool = False) -> Run:
        """Runs the commands at once. The time is that of the whole processes."""
        os.sync()
        before = json.loads(curl(f"{proxy}/__counts"))
        with ExitStack() as stack:
            # Files, not pipes, which a worker that outlives its parent would hold open.
            out, err = (stack.enter_context(tempfile.TemporaryFile("a+")) for _ in range(2))
            start, peaks = time.perf_counter(), [(0, 0)]
            options = {"env": environment(proxy), "stdout": out, "stderr": err}
            processes = [stack.enter_context(started(command, **options)) for command in commands]
            while any(process.poll() is None for process in processes):
                if time.perf_counter() - start > PATIENCE_SECONDS:
                    sys.exit(f"no result within {PATIENCE_SECONDS} s: {commands}")
                if watch_memory:
                    peaks.append(memory_of(processes[0].pid))
                time.sleep(0.01)
            seconds = time.perf_counter() - start
            out.seek(0)
            err.seek(0)
            if any(process.returncode for process in processes):
                raise ChildProcessError(f"{err.read()}failed: {commands}")
            reports = [json.loads(line) for line in out if line.startswith("{")]
        after = json.loads(curl(f"{proxy}/__counts"))
        return Run(
            sum(report["samples"] for report in reports),
            # A peer's own time leaves out Python's imports.
            reports[0].get("epoch_seconds", seconds),
            max(report["first_batch_ms"] for report in reports),
            after["bytes"] - before["bytes"],
            after["requests"] - before["requests"],
            *map(max, zip(*peaks, strict=True)),
        )

    def ours(self, data: Data, cache: str | None, ranks: int = 1) -> Command:
        """With no cache, it reads the local folder."""
        source = (
            [f"{data.url}/photos.bl", "--cache", cache] if cache else [f"{data.folder}/photos.bl"]
        )
        flags = ["--samples", str(data.samples // ranks), "--batch-size", "64", "--json"]
        return [self.args.batchline, "bench", *source, *flags]

    def first_epoch(
        self, data: Data, link_rate: int = 0, peer: str = "", setting: str = "", watch: bool = False
    ) -> Run:
        # Into the page cache: the server's disk is not measured.
        for file in data.folder.iterdir():
            curl("-o", os.devnull, self.address(data, file))
        with self.scratch() as cache, self.proxy(link_rate) as proxy:
            command = self.ours(data, cache)
            if peer:
                command = [*self.peer_script(peer), "read", data.url, "--cache", cache]
            run = self.run(proxy, [*command, *setting.split()], watch_memory=watch)
        log(
            f"{peer or 'batchline'} {setting}: {run.rate:,.0f} samples/s, "
            f"first batch in {run.first_batch_ms:,.0f} ms"
        )
        if run.samples != data.samples:
            sys.exit(f"the epoch had {run.samples} of {data.samples} samples")
        return run

    def peer_epoch(self, data: Data, peer: str, setting: str) -> Run:
        """LitData now and then waits in vain for a shard, which is not held against it."""
        for _ in range(3):
            try:
                return self.first_epoch(data, 0, peer, setting)
            except ChildProcessError:
                log(f"{peer} {setting} failed, and is run again")
        return self.first_epoch(data, 0, peer, setting)

    def rounds(self, sides: dict[str, Callable[[], Run]]) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = {name: [] for name in sides}
        for number in range(self.args.rounds):
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for name in list(sides)[:: -1 if number % 2 else 1]:
                runs[name].append(sides[name]())
        return runs


def beside_peers(bench: Bench) -> str:
    sides: dict[str, Callable[[], Run]] = {}
    for name in bench.args.contenders:
        data = bench.data(name)
        if name in SETTINGS:
            epoch = partial(bench.peer_epoch, data)
            best = SETTINGS[name][0]
            if bench.args.screen:
                best = max((epoch(name, setting).rate, setting) for setting in SETTINGS[name])[1]
            sides[f"{name} {best}"] = partial(epoch, name, best)
        else:
            sides[name] = partial(bench.first_epoch, data)
    results = bench.rounds(sides)
    rates = {name: middle(runs, "rate") for name, runs in results.items()}
    peer_rate = max((rates[name] for name in rates if name != "batchline"), default=math.nan)
    lines = ["", "| Loader | Samples/s | Over the faster peer | First batch, ms | MB | Requests |"]
    lines.append("|---|---:|---:|---:|---:|---:|")
    for name, runs in results.items():
        lines.append(
            f"| {name} | {rates[name]:,.0f} | {rates[name] / peer_rate:.2f} "
            f"| {middle(runs, 'first_batch_ms'):,.0f} | {middle(runs, 'bytes') / 1e6:,.0f} "
            f"| {middle(runs, 'requests'):,.0f} |"
        )
    return "\n".join(lines)


def link(bench: Bench) -> str:
    data = bench.data("batchline")
    runs = [bench.first_epoch(data, LINK_RATE) for _ in range(bench.args.rounds)]
    return (
        f"{data.size / middle(runs, 'seconds') / LINK_RATE:.3f} of the link, "
        f"{middle(runs, 'bytes') / data.size:.3f} times the data, "
        f"{middle(runs, 'requests') / data.size * 1e9:.0f} requests a GB, "
        f"first batch in {middle(runs, 'first_batch_ms'):,.0f} ms"
    )


def fetched(bench: Bench, data: Data, *commands: Command) -> str:
    with bench.proxy(LINK_RATE) as proxy:
        run = bench.run(proxy, *commands)
    return f"{run.bytes / data.size:.3f} times the data, in {run.requests:,} requests"


def ranks(bench: Bench) -> str:
    data = bench.data("batchline")
    with bench.scratch() as cache:
        launch = [bench.args.batchline, "launch", "-n", "4", "--"]
        return fetched(bench, data, launch + bench.ours(data, cache, 4))


def machines(bench: Bench) -> str:
    data = bench.data("batchline")
    alone = ["env", "WORLD_SIZE=2", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1"]
    with bench.scratch() as first, bench.scratch() as second:
        commands: list[Command] = [
            [*alone, f"RANK={rank}", *bench.ours(data, cache, 2)]
            for rank, cache in enumerate([first, second])
        ]
        return fetched(bench, data, *commands)


def cached(bench: Bench) -> str:
    data = bench.data("batchline")
    with bench.scratch() as cache, bench.proxy(LINK_RATE) as proxy:
        remote = partial(bench.run, proxy, bench.ours(data, cache))
        local = partial(bench.run, proxy, bench.ours(data, None))
        remote()
        local()
        warm, plain = bench.rounds({"warm": remote, "local": local}).values()
    rate, local_rate = middle(warm, "rate"), middle(plain, "rate")
    return (
        f"{rate / local_rate:.3f} of a local list ({rate:,.0f} and {local_rate:,.0f} samples/s), "
        f"{middle(warm, 'bytes'):,.0f} bytes fetched in {middle(warm, 'requests'):.0f} requests"
    )


def memory(bench: Bench) -> str:
    parts = []
    for data in (bench.data("batchline", 0.1), bench.data("batchline")):
        run = bench.first_epoch(data, LINK_RATE, watch=True)
        parts.append(
            f"on {data.size / 1e6:,.0f} MB, a peak RSS of {run.peak_rss / 1e6:,.0f} MB "
            f"({run.peak_unmapped / 1e6:,.0f} without mapped files)"
        )
    return "; ".join(parts)


MEASURES = {"peers": beside_peers} | {
    measure.__name__: measure for measure in (link, ranks, machines, cached, memory)
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, required=True, metavar="DIR", help="a folder of JPEG files")
    add("--gigabytes", type=float, default=2, metavar="GB", help="to repeat them to (default: 2)")
    add("--only", nargs="+", default=[], choices=[*MEASURES, *CONTENDERS], help="default: all")
    add("--rounds", type=int, default=5, metavar="N", help="default: 5")
    add("--screen", action="store_true", help="try each peer's settings first, and keep the best")
    add("--batchline", default="batchline", metavar="FILE", help="the program")
    add("--weed", default="weed", metavar="FILE", help="SeaweedFS's program")
    add("--python", default=CACHE / "mosaic/bin/python", metavar="FILE", help="with the peers")
    add("--work", type=Path, default=CACHE / "remote", metavar="DIR", help="keeps the data")
    add("--port", type=int, default=18333, help="the first of eight for SeaweedFS")
    args = parser.parse_args()

    args.work = args.work.resolve()
    args.contenders = [name for name in CONTENDERS if name in args.only] or CONTENDERS
    possible = list(MEASURES) if "batchline" in args.contenders else ["peers"]
    args.measures = [name for name in MEASURES if name in args.only] or possible
    needed = {
        args.weed: True,
        args.batchline: "batchline" in args.contenders,
        args.python: "peers" in args.measures and args.contenders != ["batchline"],
    }
    for program, is_needed in needed.items():
        if is_needed and not shutil.which(program):
            parser.error(f"{program} is not a program")
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    args.work.mkdir(parents=True, exist_ok=True)
    build: Command = ["rustc", "--edition", "2024", "-O", HERE / "proxy.rs", "--out-dir", args.work]
    subprocess.run(build, check=True)
    with seaweedfs(args.weed, args.work / "seaweedfs", args.port) as server:
        for name in args.measures:
            print(f"{name}: {MEASURES[name](Bench(args, server))}\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, ChildProcessError) as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
