"""One job of a suite, and how to run it."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

PROJECT = Path(__file__).resolve().parents[2]
HANG_REPORT = re.compile(r"(?:mpiexec|Ferry MPI): .*\b(?:deadlock|no progress): .*")


@dataclass
class Ferry:
    """The tree under test, and the options that every job gets."""

    prefix: Path
    options: list[str]


@dataclass
class Result:
    verdict: Literal["passed", "failed", "skipped"]
    detail: str = ""
    output: str = ""
    seconds: float = 0
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Entry:
    name: str
    """The suite, folders and program, as in mpich/pt2pt/bsend1."""
    variant: str
    """What tells this entry from others of the same name."""
    ranks: int
    seconds: int
    prepare: Callable[[Ferry, Path], list[str]]
    """Fills the working folder and returns the program's command."""
    judge: Callable[[int, str], Result]
    """Gives the verdict on an exit status and the output."""
    variables: dict[str, str] = field(default_factory=dict)
    gigabytes: float = 0

    @property
    def label(self) -> str:
        return f"{self.name} n={self.ranks} {self.variant}".strip()

    def matches(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern) or fnmatchcase(self.name, pattern.rstrip("/") + "/*")


class BuildError(Exception):
    """Holds the compiler's output."""


class PeerBuildError(BuildError):
    """The peer's own wrapper cannot build the program, so there is no binary to run."""


def execute(entry: Entry, ferry: Ferry, limit: int) -> Result:
    # The programs have no run path, so one build serves every tree.
    variables = {"LD_LIBRARY_PATH": f"{ferry.prefix}/lib", "PATH": f"{ferry.prefix}/bin:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(prefix="ferry-conformance-") as folder, tempfile.TemporaryFile() as log:
        try:
            program = entry.prepare(ferry, Path(folder))
        except PeerBuildError as error:
            return Result("skipped", "does not build with the peer", str(error))
        except BuildError as error:
            return Result("failed", "does not build", str(error))
        command = [f"{ferry.prefix}/bin/mpiexec", *ferry.options, "-n", str(entry.ranks), *program]
        # The spawn tests pass without spawning if the universe has no room.
        variables["MPIEXEC_UNIVERSE_SIZE"] = "16"
        environment = os.environ | variables | entry.variables
        start = time.monotonic()
        status: int | None
        try:
            status = subprocess.call(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=limit
            )
        except subprocess.TimeoutExpired:
            status = None
        log.seek(0)
        output = log.read().decode(errors="replace")
    result = Result("failed", f"still running after {limit} s") if status is None else entry.judge(status, output)
    # The suites' programs are correct, so even a warning is a false alarm.
    if report := HANG_REPORT.search(output):
        result = Result("failed", report[0])
    result.output = f"$ {' '.join(command)}\n{output}"
    result.seconds = time.monotonic() - start
    return result
