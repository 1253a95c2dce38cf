"""The harness's choices and verdicts, on stand-in programs that print known figures."""

import contextlib
import io
import json
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import chart, report, runner
from harness.model import Entry, Target, Workload


class HarnessTest(unittest.TestCase):
    def setUp(self) -> None:
        self.calls = Path(self.enterContext(tempfile.TemporaryDirectory()), "calls")
        self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def program(self, rate: int) -> list[str]:
        result = json.dumps({"samples": 2 * rate, "seconds": 2, "cpu_seconds": 4})
        return ["sh", "-c", 'echo "$1" >> "$2"; echo "$0"', result, str(rate), str(self.calls)]

    def measure(self, rounds: int) -> Workload:
        entries = [
            Entry("ours", "batchline", {"defaults": self.program(300)}),
            Entry("tuned", "peer", {"poor": self.program(50), "best": self.program(200)}),
            Entry("slow", "peer", {"only": self.program(100)}),
            Entry("broken", "peer", {"only": ["sh", "-c", "echo no such codec >&2; exit 3"]}),
            Entry("absent", "peer", {"only": self.program(999)}, installed=False),
        ]
        targets = [
            Target("", "ours", 1.5),
            Target("", "ours", 1.6),
            Target("", "ours", 1, "absent"),
        ]
        workload = Workload("test", "A <test>", "items", entries, targets)
        runner.measure(workload, runner.Plan(rounds, 1, 1, finalists=1, thorough=False))
        return workload

    def test_the_best_peer_at_its_best_setting_takes_turns_with_batchline(self) -> None:
        self.measure(rounds=3)
        screening, rounds = [50, 100, 200], [300, 200, 200, 300, 300, 200]
        self.assertEqual(list(map(int, self.calls.read_text().split())), screening + rounds)

    def test_targets_are_met_missed_or_not_measured(self) -> None:
        outcomes = [verdict.outcome for verdict in report.verdicts(self.measure(rounds=5))]
        self.assertEqual(outcomes, ["met", "MISSED", "not measured"])
        self.assertEqual(
            next(report.verdicts(self.measure(rounds=4))).outcome, "met (under 5 runs)"
        )

    def test_nothing_is_left_out_in_silence(self) -> None:
        workload = self.measure(rounds=5)
        text = report.markdown("", [workload])
        for words in ("exit status 3: no such codec", "Not installed: absent", "screening only"):
            self.assertIn(words, text)
        self.assertEqual(report.row(workload, workload.entries[1])[4:7], ["1.00", "5 ms", "10 ms"])
        self.assertIn("300 (1.50 ×)", ElementTree.fromstring(chart.svg("", [workload])).itertext())


if __name__ == "__main__":
    unittest.main()
