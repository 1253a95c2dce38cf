"""What is measured, and what came of it."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

SECONDS = "{seconds}"
"""In a command, stands for the length of the measurement."""


@dataclass(frozen=True)
class Sample:
    """One run of one command."""

    samples: int
    seconds: float
    cpu_seconds: float
    other_cores: float
    """What other programs and the hypervisor used meanwhile."""
    first_batch_ms: float | None = None

    @property
    def rate(self) -> float:
        return self.samples / self.seconds


@dataclass
class Entry:
    """One row of a table: a loader, the settings to choose from, and its runs."""

    name: str
    role: Literal["batchline", "peer", "baseline"]
    settings: dict[str, list[str]]
    """Commands by label. The likeliest to be best comes first."""
    note: str = ""
    installed: bool = True
    named_by_a_target: bool = False
    screening: dict[str, Sample] = field(default_factory=dict)
    rounds: list[Sample] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def setting(self) -> str:
        """The best that screening found."""
        first = next(iter(self.settings))
        return max(self.screening, key=lambda label: self.screening[label].rate, default=first)

    @property
    def samples(self) -> list[Sample]:
        """The rounds, or else the one screening run."""
        return self.rounds or ([self.screening[self.setting]] if self.screening else [])

    def median(self, figure: Callable[[Sample], float]) -> float:
        return statistics.median(map(figure, self.samples))

    @property
    def rate(self) -> float:
        return self.median(lambda sample: sample.rate)


@dataclass(frozen=True)
class Target:
    """The rate of `entry` over that of `against`, or of the fastest peer, is at least `ratio`."""

    text: str
    entry: str
    ratio: float
    against: str | None = None


@dataclass
class Workload:
    name: str
    title: str
    unit: str
    entries: list[Entry]
    targets: list[Target]
    units_per_sample: float = 1
    seconds: float = 3
    first_batch_limit_ms: float | None = None
    """If set, the workload measures the time to the first batch instead of a rate."""
    settings_are_close: bool = False
    """Screening tries no second setting for a peer that is far behind."""
    f32_flag: str | None = None
    """Peers that reach the rounds also run with this flag."""

    def find(self, name: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.name == name and entry.rounds), None)

    def fastest_peer(self) -> Entry | None:
        peers = [entry for entry in self.entries if entry.role == "peer" and entry.rounds]
        return max(peers, key=lambda entry: entry.rate, default=None)
