"""The tables, in Markdown, and the raw results."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .model import Entry, Target, Workload

LEAST_ROUNDS = 5
NOISY_CORES = 0.1


@dataclass(frozen=True)
class Verdict:
    work: str
    target: str
    measured: str
    outcome: str


def short(number: float) -> str:
    """Three or four digits: 1,220 or 168k or 1.83G."""
    for limit, scale, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if number >= limit:
            return f"{number / scale:,.4g}{suffix}"
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in ((1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns")
    )
    return f"{short(seconds / scale)} {unit}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def outcome(met: bool, *entries: Entry) -> str:
    few = any(len(entry.rounds) < LEAST_ROUNDS for entry in entries)
    return ("met" if met else "MISSED") + (f" (under {LEAST_ROUNDS} runs)" if few else "")


def judge(workload: Workload, target: Target) -> Verdict:
    ours = workload.find(target.entry)
    other = workload.find(target.against) if target.against else workload.fastest_peer()
    goal = f"{target.ratio:g} × {target.against or 'the fastest peer'}"
    if not (ours and other):
        return Verdict(target.text, goal, "", "not measured")
    ratio = ours.rate / other.rate
    measured = f"{ratio:.2f} ×" + ("" if target.against else f" {other.name}")
    return Verdict(target.text, goal, measured, outcome(ratio >= target.ratio, ours, other))


def verdicts(workload: Workload) -> Iterator[Verdict]:
    yield from (judge(workload, target) for target in workload.targets)
    if (limit := workload.first_batch_limit_ms) is not None:
        goal, ours = f"under {limit:g} ms", workload.find("batchline")
        if ours:
            wall = ours.median(lambda sample: sample.first_batch_ms or float("inf"))
            cpu = duration(ours.median(lambda sample: sample.cpu_seconds))
            measured = f"{wall:.2f} ms ({cpu} of CPU)"
            yield Verdict(workload.title, goal, measured, outcome(wall < limit, ours))
        else:
            yield Verdict(workload.title, goal, "", "not measured")


def row(workload: Workload, entry: Entry) -> list[str]:
    scale, fastest = workload.units_per_sample, workload.fastest_peer()
    rates = sorted(sample.rate * scale for sample in entry.samples)
    return [
        entry.name,
        entry.setting,
        short(entry.rate * scale),
        f"{short(rates[0])} to {short(rates[-1])}" if entry.rounds else "screening only",
        f"{entry.rate / fastest.rate:.2f}" if fastest else "",
        duration(1 / entry.rate / scale),
        duration(entry.median(lambda sample: sample.cpu_seconds / sample.samples) / scale),
        entry.note,
    ]


def remarks(workload: Workload) -> Iterator[str]:
    if absent := [entry.name for entry in workload.entries if not entry.installed]:
        yield f"Not installed: {', '.join(absent)}."
    for entry in workload.entries:
        yield from (f"FAILED: {entry.name}, {error}" for error in dict.fromkeys(entry.errors))
    noisy = [
        entry.name
        for entry in workload.entries
        if entry.rounds and entry.median(lambda sample: sample.other_cores) > NOISY_CORES
    ]
    if noisy and workload.first_batch_limit_ms is None:
        yield f"Other programs used over {NOISY_CORES} cores during: {'; '.join(noisy)}."


def markdown(machine: str, workloads: list[Workload]) -> str:
    parts = [machine]
    for workload in workloads:
        if workload.first_batch_limit_ms is None:
            measured = sorted((e for e in workload.entries if e.samples), key=lambda e: -e.rate)
            rate = f"{workload.unit.capitalize()}/s"
            header = ["Loader", "Setting", rate, "Range", "× fastest peer", "Wall", "CPU", "Note"]
            parts += [f"### {workload.title}", table(header, [row(workload, e) for e in measured])]
        parts += remarks(workload)
    rows = [list(asdict(v).values()) for workload in workloads for v in verdicts(workload)]
    parts += ["### Targets", table(["Work", "Target", "Measured", "Outcome"], rows)]
    return "\n\n".join(parts) + "\n"


def raw(workload: Workload) -> dict[str, Any]:
    return asdict(workload) | {"verdicts": [asdict(verdict) for verdict in verdicts(workload)]}
