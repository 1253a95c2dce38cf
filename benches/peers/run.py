#!/usr/bin/env python3
"""Runs batchline and each installed peer in turn on the same data, and prints the tables."""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True

from harness import chart, report, runner  # noqa: E402
from harness.model import Workload  # noqa: E402
from harness.workloads import CORES, RECIPES, WORKLOADS, Setup  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("BATCHLINE_PEERS_CACHE", "~/.cache/batchline-peers")).expanduser()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    add("--photos", type=Path, metavar="DIR", help="a folder of JPEG files")
    add("--peers", metavar="REGEX", default="", help="only the peers whose names match")
    add("--rounds", type=int, default=report.LEAST_ROUNDS, metavar="N", help="default: 5")
    add("--seconds", type=float, metavar="S", help="of each run in a round (default: 1 to 3)")
    add("--screening-seconds", type=float, default=1.0, metavar="S", help="default: 1")
    add("--finalists", type=int, default=2, metavar="N", help="peers in the rounds (default: 2)")
    add("--thorough", action="store_true", help="try every setting; every peer runs the rounds")
    add("--start-records", type=int, default=10**8, metavar="N", help="for start (default: 10^8)")
    add("--batchline", type=Path, metavar="FILE", help="the program (default: build it)")
    add("--data", type=Path, default=CACHE / "data", metavar="DIR", help="from make_data.py")
    add("--out", type=Path, default=CACHE / "results", metavar="DIR", help="for the result files")
    args = parser.parse_args()

    args.workloads = args.workloads or list(WORKLOADS)
    if unknown := [name for name in args.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if {"photos", *RECIPES} & {*args.workloads} and not (args.photos and args.photos.is_dir()):
        parser.error("photos and recipes need --photos, a folder of JPEG files")
    for name, file in (("records", "records.jsonl"), ("tokens", "tokens.u16")):
        if name in args.workloads and not (args.data / file).exists():
            parser.error(f"{args.data / file} is missing; setup.sh makes it")
    if args.batchline and not os.access(args.batchline, os.X_OK):
        parser.error(f"{args.batchline} is not a program")
    if min(args.rounds, args.finalists) < 1:
        parser.error("--rounds and --finalists must be at least 1")
    return args


def build_batchline() -> Path:
    command = ["cargo", "build", "--release", "--features", "cli", "--bin", "batchline"]
    command += ["--message-format", "json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return Path([message["executable"] for message in messages if message.get("executable")][-1])


def describe_machine(rounds: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{CORES} cores of {model[1] if model else platform.machine()}; medians of {rounds}."


def peer_versions(python: Path) -> dict[str, str]:
    program = (
        "import importlib.metadata as m, json;"
        "print(json.dumps({d.name: d.version for d in m.distributions()}))"
    )
    return json.loads(subprocess.check_output([python, "-c", program])) if python.exists() else {}


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    batchline = args.batchline.resolve() if args.batchline else build_batchline()
    plan = runner.Plan(
        args.rounds, args.seconds, args.screening_seconds, args.finalists, args.thorough
    )
    python, rust_peers = CACHE / "env/bin/python", CACHE / "target/release/rust-peers"
    machine, versions = describe_machine(args.rounds), peer_versions(python)
    for folder in (CACHE, args.out):
        folder.mkdir(parents=True, exist_ok=True)

    done: list[Workload] = []
    for name in args.workloads:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            setup = Setup(
                batchline,
                python,
                rust_peers,
                args.photos,
                args.data,
                Path(scratch),
                args.start_records,
            )
            workload = WORKLOADS[name](setup)
            workload.entries = [
                entry
                for entry in workload.entries
                if entry.role != "peer" or re.search(args.peers, entry.name)
            ]
            runner.measure(workload, plan)
        done.append(workload)
        # Written after each workload, so that an interrupted run keeps what it has.
        results = {"machine": machine, "versions": versions, "workloads": [*map(report.raw, done)]}
        (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        (args.out / "results.md").write_text(report.markdown(machine, done))
        (args.out / "chart.svg").write_text(chart.svg(machine, done))
        runner.log(f"{name} took {time.perf_counter() - start:.0f} s; results are in {args.out}")

    print(report.markdown(machine, done), end="")
    return int(any(entry.errors for workload in done for entry in workload.entries))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
