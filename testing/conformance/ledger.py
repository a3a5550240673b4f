"""Keeps results between runs, and compares them with the known failures."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from entry import Entry, Result

KNOWN_FAILURES = Path(__file__).with_name("known-failures.txt")


class Ledger:
    """A folder with a result and a log for each entry that has run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lines = (line for line in KNOWN_FAILURES.read_text().splitlines() if line and not line.startswith("#"))
        self.known = [line.split()[0] for line in lines]

    def has_run(self, entry: Entry) -> bool:
        return self.path(entry, "json").exists()

    def forget(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.path(entry, "json").unlink(missing_ok=True)

    def record(self, entry: Entry, result: Result) -> None:
        self.path(entry, "log").parent.mkdir(parents=True, exist_ok=True)
        self.path(entry, "log").write_text(result.output)
        self.path(entry, "json").write_text(json.dumps(asdict(result) | {"output": ""}))
        print(f"{self.standing(entry, result):8}{entry.label} ({result.seconds:.1f} s) {result.detail}", flush=True)

    def summarize(self, entries: list[Entry]) -> bool:
        """Prints the totals, and says whether every failure was a known one."""
        standings: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        print()
        for entry in filter(self.has_run, entries):
            result = Result(**json.loads(self.path(entry, "json").read_text()))
            standing = self.standing(entry, result)
            standings[standing] += 1
            counts.update(result.counts)
            if standing == "FAILED":
                print(f"FAILED {entry.label}: {result.detail}; see {self.path(entry, 'log')}")
            elif standing == "passed" and self.is_known(entry):
                print(f"{entry.label} passed, though {KNOWN_FAILURES.name} lists it")
        print(
            f"{len(entries)} entries: {standings['passed']} passed, {standings['FAILED']} failed, "
            f"{standings['known']} known failures, {standings['skipped']} skipped, "
            f"{len(entries) - standings.total()} left for --resume"
        )
        for what, count in counts.items():
            print(f"{what}: {count}")
        return not standings["FAILED"]

    def standing(self, entry: Entry, result: Result) -> str:
        if result.verdict != "failed":
            return result.verdict
        return "known" if self.is_known(entry) else "FAILED"

    def is_known(self, entry: Entry) -> bool:
        return any(map(entry.matches, self.known))

    def path(self, entry: Entry, ending: str) -> Path:
        variant = hashlib.sha256(entry.variant.encode()).hexdigest()[:6]
        return self.folder / f"{entry.name}-n{entry.ranks}-{variant}.{ending}"
