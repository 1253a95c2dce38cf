"""Under torchrun: an all_gather of 1 KB by batchline's `Cluster` and by torch on gloo, in turn."""

import argparse
import json
import statistics
import subprocess
import time

import torch.distributed as dist

SIZE, WARM_CALLS, CALLS, ROUNDS = 1024, 50, 500, 7


def time_gloo() -> tuple[float, float]:
    """Wall and CPU seconds a call."""
    value, values = bytes([dist.get_rank()]) * SIZE, [b""] * dist.get_world_size()
    for _ in range(WARM_CALLS):
        dist.all_gather_object(values, value)
    start, cpu = time.perf_counter(), time.process_time()
    for _ in range(CALLS):
        dist.all_gather_object(values, value)
    assert [value[0] for value in values] == list(range(len(values)))
    return (time.perf_counter() - start) / CALLS, (time.process_time() - cpu) / CALLS


def time_batchline(program: str) -> tuple[float, float]:
    """The child inherits this rank's place in the job."""
    result = json.loads(subprocess.check_output([program]))
    return result["seconds"] / result["calls"], result["cpu_seconds"] / result["calls"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the `cluster` benchmark, built")
    program = parser.parse_args().program
    dist.init_process_group("gloo")
    rounds = [(time_batchline(program), time_gloo()) for _ in range(ROUNDS)]
    if dist.get_rank() == 0:
        print(f"all_gather of {SIZE} bytes, {dist.get_world_size()} ranks, medians of {ROUNDS}")
        walls = []
        for side, name in enumerate(("batchline", "gloo all_gather_object")):
            wall, cpu = (statistics.median(row[side][i] for row in rounds) for i in (0, 1))
            print(f"{name:<24}{1e6 * wall:8.0f} us{1e6 * cpu:8.0f} us of rank 0's CPU")
            walls.append(wall)
        verdict = "met" if walls[0] <= walls[1] else "MISSED"
        print(f"{walls[1] / walls[0]:.2f} times as fast as gloo (target 1: {verdict})")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
