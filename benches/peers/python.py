#!/usr/bin/env python3
"""Measures the Python package, in turn with what it is compared to. Each run is a new process.

python.py photos FOLDER_OR_LIST   into torch tensors, over `batchline bench`
python.py records RECORDS_JSONL   as dicts, over PyTorch's loader on a pickled list
python.py own FOLDER              datasets written in Python, under both loaders
python.py memory                  four ranks that share a list of 500 MB
python.py manners                 the import, and Ctrl-C
"""

import argparse
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

BATCH = 256
SIDES: dict[str, Callable[..., Any]] = {}
os.environ["OMP_NUM_THREADS"] = "1"


def side(measure: Callable[..., Any]) -> Callable[..., Any]:
    SIDES[measure.__name__] = measure
    return measure


def words(name: str, *arguments: object) -> list[str]:
    return [sys.executable, __file__, "side", name, *map(str, arguments)]


def output(command: list[str]) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def rate(loader: Iterable[Any], use: Callable[[Any], int] = len, seconds: float = 3) -> float:
    """Samples a second, over as many epochs as it takes, after a second of warm-up."""
    gc.freeze()  # Keeps the collector from walking the imported modules.
    start, count, is_warm = time.perf_counter(), 0, False
    while True:
        for batch in loader:
            count += use(batch)
            elapsed = time.perf_counter() - start
            if is_warm and elapsed > seconds:
                return count / elapsed
            if not is_warm and elapsed > 1:
                start, count, is_warm = time.perf_counter(), 0, True


def torch_loader(dataset: Any, batch_size: int, workers: str, **settings: Any) -> Any:
    from torch.utils.data import DataLoader

    count = int(workers)
    return DataLoader(
        dataset, batch_size, True, num_workers=count, persistent_workers=count > 0, **settings
    )


@side
def photos_into_torch(path: str, workers: str) -> float:
    import batchline as bl
    import torch

    def use(batch: Any) -> int:
        torch.from_dlpack(batch.labels)
        return len(torch.from_dlpack(batch.pixels))

    photos = bl.ImageFolder(path) if os.path.isdir(path) else bl.ImageList(path)
    return rate(bl.Loader(photos, 64, collate=bl.Images.train(224), workers=int(workers)), use)


@side
def records_by_batchline(path: str, workers: str) -> float:
    import batchline as bl

    return rate(bl.Loader(bl.List(path), BATCH, workers=int(workers)), lambda it: len(it.data))


@side
def records_by_torch(path: str, workers: str) -> float:
    sys.path.append(str(Path(__file__).with_name("peers")))
    from record_store import Shared

    return rate(torch_loader(Shared(Shared.prepare(Path(path))), BATCH, workers, collate_fn=list))


class Own:
    """Photos as bytes or cropped by Pillow, or a millisecond of Python."""

    def __init__(self, folder: str, work: str) -> None:
        self.paths, self.work = sorted(Path(folder).glob("*/*.[jJ]*")) * 20, work

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        if self.work == "bytes":
            return self.paths[index].read_bytes(), 0
        if self.work == "pillow":
            import numpy as np
            from PIL import Image

            with Image.open(self.paths[index]) as image:
                return np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))
        until = time.thread_time() + 0.001
        while time.thread_time() < until:
            pass
        return index


@side
def own_by_batchline(folder: str, work: str, workers: str, manner: str) -> float:
    import batchline as bl

    def busy_trainer(batch: Any) -> int:
        until = time.perf_counter() + 0.02
        while time.perf_counter() < until:
            pass
        return len(batch)

    collate = bl.Images.train(224) if work == "bytes" else bl.Stack()
    settings = {"collate": collate, "workers": int(workers), "thread_safe": manner == "at-once"}
    return rate(
        bl.Loader(Own(folder, work), 64, **settings), busy_trainer if manner == "busy" else len
    )


@side
def own_by_torch(folder: str, work: str, workers: str) -> float:
    return rate(torch_loader(Own(folder, work), 64, workers))


def pss() -> int:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))


@side
def rank() -> Any:
    import batchline as bl

    node = bl.Node()
    node.barrier()
    before = sum(node.all_gather(pss()))
    records = node.share(
        lambda: ({"id": n, "polygon": [n + at / 8 for at in range(52)]} for n in range(1_000_000))
    )
    loader = bl.Loader(records, BATCH, topology=(0, 1))
    assert sum(len(batch) for batch in loader) == len(records)
    node.barrier()
    added = sum(node.all_gather(pss())) - before
    if node.rank > 0:
        sys.exit()
    return {"list_bytes": records.size, "added_pss": added, "ratio": added / records.size}


@side
def import_ms() -> float:
    start = time.perf_counter()
    import batchline  # noqa: F401

    return (time.perf_counter() - start) * 1000


@side
def interrupt_ms() -> float:
    import batchline as bl

    def stuck(_: Any) -> None:
        time.sleep(0.2 + os.getpid() % 50 / 1000)
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()

    sent: list[float] = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        list(bl.Loader([0], transform=stuck))
    except KeyboardInterrupt:
        return (time.perf_counter() - sent[0]) * 1000
    raise AssertionError("not interrupted")


def in_turn(commands: dict[str, list[str]], rounds: int) -> None:
    """Prints each one's median, and the median of its ratios to the first."""
    found: dict[str, list[float]] = {name: [] for name in commands}
    for number in range(rounds):
        for name in list(commands)[:: 1 if number % 2 else -1]:
            value = output(commands[name])
            found[name].append(value["samples_per_s"] if isinstance(value, dict) else value)
    first = next(iter(found.values()))
    for name, values in found.items():
        ratios = sorted(own / base for own, base in zip(values, first, strict=True))
        spread = f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"{name:<36} {median(values):>11,.1f} {median(ratios):6.2f} {spread}", flush=True)


def main() -> None:
    if sys.argv[1:2] == ["side"]:
        return print(json.dumps(SIDES[sys.argv[2]](*sys.argv[3:])))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["photos", "records", "own", "memory", "manners"])
    parser.add_argument("path", nargs="?")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", help="the Rust program; by default the package's command")
    args = parser.parse_args()
    program = [args.binary] if args.binary else [sys.executable, "-m", "batchline"]
    runs: dict[str, list[str]] = {}

    with tempfile.TemporaryDirectory() as scratch:
        if args.what == "photos":
            flags = ["--batch-size", "64", "--output", "u8", "--warm-up", "1", "--seconds", "3"]
            runs["bench"] = [*program, "bench", args.path, "--json", "--workers", "2", *flags]
            runs |= {f"{n} workers": words("photos_into_torch", args.path, n) for n in (2, 32)}
        elif args.what == "records":
            packed = f"{scratch}/records.bl"
            output([*program, "pack", args.path, "-o", packed, "--json"])
            runs |= {f"torch, {n} workers": words("records_by_torch", args.path, n) for n in (0, 2)}
            runs |= {f"{n} workers": words("records_by_batchline", packed, n) for n in (1, 2, 32)}
        elif args.what == "own":
            for work in ["pillow", "python"]:
                runs[f"torch, {work}"] = words("own_by_torch", args.path, work, 2)
            for work, manner, n in [
                *[("pillow", manner, 2) for manner in ["turns", "at-once"]],
                ("python", "turns", 2),
                *[("bytes", "turns", 2), ("bytes", "turns", 32), ("bytes", "busy", 2)],
            ]:
                name = f"{work}, {manner}, {n} workers"
                runs[name] = words("own_by_batchline", args.path, work, n, manner)
        elif args.what == "memory":
            return print(output([*program, "launch", "-n", "4", "--", *words("rank")]))
        else:
            for name in ["import_ms", "interrupt_ms"]:
                values = [output(words(name)) for _ in range(4 * args.rounds)]
                print(f"{name}: median {median(values):.1f}, most {max(values):.1f}")
        if runs:
            in_turn(runs, args.rounds)


if __name__ == "__main__":
    main()
