"""Barrier latency and the CPU cost of waiting 1 s for a late rank; or a 256 MiB broadcast."""

import mmap
import multiprocessing
import os
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import common
import numpy as np
from common import Args

PAYLOAD = 256 * common.MIB
PEERS = ("spin", "multiprocessing", "gloo", "pthread", "broadcast-gloo", "broadcast-pickle")


def spin_barrier(slots: mmap.mmap, rank: int) -> Callable[[], None]:
    """Each rank counts its arrivals in its own byte and polls until no rank is a step behind."""

    def wait() -> None:
        behind = slots[rank]
        slots[rank] = (behind + 1) % 256
        while behind in slots[:]:
            pass

    return wait


def gloo(args: Args, rank: int, folder: str) -> Any:
    import torch.distributed as dist

    dist.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=args.ranks
    )
    return dist


def time_barrier(args: Args, rank: int, wait: Callable[[], object]) -> None:
    for _ in range(10):
        wait()
    for run in range(args.runs):
        start = time.perf_counter()
        for _ in range(args.rounds):
            wait()
        latency = (time.perf_counter() - start) / args.rounds
        cpu = time.process_time()
        if rank == args.ranks - 1:
            time.sleep(1)
        wait()
        cpu = time.process_time() - cpu
        if rank == 0:
            common.emit(run=run, latency_us=1e6 * latency, waiting_cpu_ms=1e3 * cpu)
        wait()


def time_broadcast(args: Args, rank: int, barrier: Barrier, broadcast: Callable[[], Any]) -> None:
    for run in range(-1, args.runs):  # The first round is a warm-up.
        barrier.wait()
        start = time.perf_counter()
        received = broadcast()
        barrier.wait()
        wall = time.perf_counter() - start
        assert len(received) == PAYLOAD and received[-1] == 7
        del received
        if rank == 0 and run >= 0:
            common.emit(run=run, wall_ms=1e3 * wall)


def pickle_broadcast(rank: int, payload: Any, path: str, barrier: Barrier) -> Any:
    """Through a new shared-memory file; every receiver ends with a copy of its own."""
    if rank == 0:
        with open(path, "wb") as out:
            pickle.dump(payload, out, pickle.HIGHEST_PROTOCOL)
    barrier.wait()
    if rank != 0:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as shared:
            payload = pickle.loads(shared)
    barrier.wait()
    if rank == 0:
        os.unlink(path)
    return payload


def rank_main(args: Args, rank: int, folder: str, slots: mmap.mmap, barrier: Barrier) -> None:
    dist: Any = gloo(args, rank, folder) if args.peer.endswith("gloo") else None
    if args.peer == "spin":
        time_barrier(args, rank, spin_barrier(slots, rank))
    elif args.peer == "multiprocessing":
        time_barrier(args, rank, barrier.wait)
    elif args.peer == "gloo":
        time_barrier(args, rank, dist.barrier)
    elif args.peer == "broadcast-gloo":
        import torch

        tensor = torch.full((PAYLOAD,), 7 if rank == 0 else 0, dtype=torch.uint8)
        time_broadcast(args, rank, barrier, lambda: dist.broadcast(tensor, 0) or tensor)
    else:
        payload = np.full(PAYLOAD, 7, np.uint8) if rank == 0 else None
        time_broadcast(
            args,
            rank,
            barrier,
            lambda: pickle_broadcast(rank, payload, f"{folder}/payload", barrier),
        )
    if dist:
        barrier.wait()
        dist.destroy_process_group()


def pthread(args: Args) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(__file__).with_name("pthread_barrier.c"), f"{scratch}/barrier"
        subprocess.run(["cc", "-O2", "-pthread", source, "-o", program], check=True)
        for run in range(args.runs):
            latency, cpu = map(
                float, subprocess.check_output([program, str(args.ranks), str(args.rounds)]).split()
            )
            common.emit(run=run, latency_us=1e6 * latency, waiting_cpu_ms=1e3 * cpu)


def main() -> None:
    parser = common.parser(__doc__, PEERS, data=False)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2000, help="barriers per run")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    if args.peer == "pthread":
        pthread(args)
        return

    context = multiprocessing.get_context("fork")
    slots, barrier = mmap.mmap(-1, args.ranks), context.Barrier(args.ranks)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        ranks = [
            context.Process(
                target=rank_main, args=(args, rank, folder, slots, barrier), daemon=True
            )
            for rank in range(args.ranks)
        ]
        for rank in ranks:
            rank.start()
        while any(rank.is_alive() for rank in ranks) and not any(rank.exitcode for rank in ranks):
            time.sleep(0.2)
        if any(rank.exitcode for rank in ranks):
            raise SystemExit(1)


if __name__ == "__main__":
    main()
