"""Screening, then interleaved rounds. Every run is a new process, alone on the machine."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .model import SECONDS, Entry, Sample, Workload

# A first run may also convert the data to the peer's own format.
PATIENCE_SECONDS = 120
FAR_BEHIND = 0.7


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: float | None
    screening_seconds: float
    finalists: int
    thorough: bool


class RunFailed(Exception):
    pass


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def others_cpu() -> float:
    """CPU seconds of the whole machine so far, less those of our finished children."""
    user, nice, system, _, _, _, _, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    ours = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (user + nice + system + steal) / os.sysconf("SC_CLK_TCK") - ours.ru_utime - ours.ru_stime


def run_once(command: list[str], seconds: float) -> Sample:
    command = [f"{seconds:g}" if word == SECONDS else word for word in command]
    others, start = others_cpu(), time.perf_counter()
    # Files, not pipes, which a worker that outlives its parent would hold open.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
        )
        try:
            status = process.wait(PATIENCE_SECONDS + seconds)
        except subprocess.TimeoutExpired:
            raise RunFailed(f"no result within {PATIENCE_SECONDS} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        other_cores = max(0.0, (others_cpu() - others) / (time.perf_counter() - start))
        out.seek(0)
        err.seek(0)
        results = [json.loads(line) for line in out if line.startswith("{")]
        if not results:
            last_words = err.read().strip().splitlines()[-1:]
            raise RunFailed(" ".join([f"exit status {status}:", *last_words]))
    result = results[-1]
    return Sample(
        result["samples"],
        result["seconds"],
        result["cpu_seconds"],
        result.get("other_cores", other_cores),
        result.get("first_batch_ms"),
    )


def attempt(stage: str, entry: Entry, setting: str, seconds: float) -> Sample | None:
    start = time.perf_counter()
    try:
        sample = run_once(entry.settings[setting], seconds)
    except RunFailed as failure:
        entry.errors.append(f"{setting}: {failure}")
        log(f"{stage}: {entry.name} ({setting}) FAILED: {failure}")
        return None
    took = time.perf_counter() - start
    log(f"{stage}: {entry.name} ({setting}) {sample.rate:,.0f} samples/s [{took:.1f} s]")
    return sample


def screen(workload: Workload, plan: Plan) -> list[Entry]:
    """Finds each peer's best setting, and returns the peers that go on to the rounds."""
    peers = [entry for entry in workload.entries if entry.role == "peer" and entry.installed]

    def try_settings(peer: Entry, settings: list[str]) -> None:
        for setting in settings:
            stage = f"{workload.name}, screening"
            if sample := attempt(stage, peer, setting, plan.screening_seconds):
                peer.screening[setting] = sample

    for peer in peers:
        try_settings(peer, list(peer.settings)[:1])
    best = max((peer.rate for peer in peers if peer.screening), default=0)
    for peer in peers:
        hopeless = workload.settings_are_close and peer.screening and peer.rate < FAR_BEHIND * best
        if plan.thorough or not hopeless:
            try_settings(peer, list(peer.settings)[1:])

    ranked = sorted((peer for peer in peers if peer.screening), key=lambda peer: -peer.rate)
    return [
        peer
        for place, peer in enumerate(ranked)
        if plan.thorough or place < plan.finalists or peer.named_by_a_target
    ]


def measure(workload: Workload, plan: Plan) -> None:
    """Fills in the workload's entries."""
    finalists = screen(workload, plan)
    if workload.f32_flag:
        for peer in finalists:
            settings = {peer.setting: [*peer.settings[peer.setting], workload.f32_flag]}
            workload.entries.append(Entry(f"{peer.name}, f32", "baseline", settings, peer.note))
    others = [entry for entry in workload.entries if entry.role != "peer" and entry.installed]
    runners = others + finalists
    for number in range(plan.rounds):
        # Back and forth, so that a drift in the machine's speed favours nobody.
        for entry in runners[:: -1 if number % 2 else 1]:
            stage = f"{workload.name}, round {number + 1}"
            if sample := attempt(stage, entry, entry.setting, plan.seconds or workload.seconds):
                entry.rounds.append(sample)
