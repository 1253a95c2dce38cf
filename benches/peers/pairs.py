#!/usr/bin/env python3
"""Runs `batchline bench` in two ways, in turn, and prints medians of the pairs' ratios.

pairs.py workers BINARY             32 workers over 2
pairs.py release BINARY --old OLD   this build over an older one
"""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from statistics import median

Command = list[str]


@dataclass
class Run:
    rate: float
    switches_per_batch: float


def run(command: Command, seconds: float) -> Run:
    """Voluntary switches are counted over the whole process, start and warm-up included."""
    timing = ["--json", "--warm-up", str(seconds / 2), "--seconds", str(seconds)]
    with subprocess.Popen(command + timing, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    batches = 1.5 * report["samples"] / report["batch_size"]
    return Run(report["samples_per_s"], usage.ru_nvcsw / batches)


def compare(name: str, over: Command, under: Command, rounds: int, seconds: float) -> None:
    pairs: list[list[Run]] = []
    for number in range(rounds):
        direction = 1 if number % 2 else -1
        pairs.append([run(side, seconds) for side in [over, under][::direction]][::direction])
    ratios = sorted(first.rate / second.rate for first, second in pairs)
    sides = [
        f"{median(r.rate for r in side):>11,.0f}/s "
        f"{median(r.switches_per_batch for r in side):5.2f} switches"
        for side in zip(*pairs, strict=True)
    ]
    spread = f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"{name:<24} {median(ratios):.2f} {spread} {' over '.join(sides)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["workers", "release"])
    parser.add_argument("binary")
    parser.add_argument("--old", help="the binary to compare with")
    parser.add_argument("--photos", nargs="*", default=[], help="folders or lists of photos")
    parser.add_argument("--only", default="", help="a part of the workloads' names")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1.0)
    args = parser.parse_args()

    workloads = {
        f"{workload} {size}": ["--workload", workload, "--batch-size", size]
        for workload in ["tokens", "items", "records"]
        for size in ["16", "256"]
    }
    for path in args.photos:
        for output in ["u8", "f32"]:
            workloads[f"{os.path.basename(path)} {output}"] = [path, "--output", output]
    for name, flags in workloads.items():
        if args.only not in name:
            continue
        new = [args.binary, "bench", *flags]
        if args.what == "workers":
            sides = ([*new, "--workers", "32"], [*new, "--workers", "2"])
        else:
            sides = (new, [args.old, "bench", *flags])
        compare(name, *sides, args.rounds, args.seconds)


if __name__ == "__main__":
    main()
