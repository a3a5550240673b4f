"""Runs one scenario, disturbs it, and judges what it did. Only for use inside the soak's own namespaces."""

import contextlib
import os
import random
import re
import shlex
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scenario import Scenario


class Failure(Exception):
    pass


def run(job: Scenario, mpiexec: Path, folder: Path, patience: float) -> Counter[str]:
    """Returns what was checked and what was done to the job."""
    program = folder / ("soak-leaks" if job.seeks_leaks else "soak-device" if job.is_on_device else "soak")
    command = [str(mpiexec), *job.options, str(program), *job.arguments()]
    log = folder / "log"
    with log.open("w") as output:
        launcher = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    with cleaned_up_after(launcher, command, log):
        tally = disturb(job, launcher, log, patience)
        words = log.read_text(errors="replace")
        reports = re.findall(r"^checked (\d+) (\d+) (\d+)$", words, re.MULTILINE)
        if launcher.returncode != 0 or len(reports) != job.ranks:
            raise Failure(f"status {launcher.returncode}")
        if "deadlock: " in words or "likely stall: " in words:
            raise Failure("a false alarm")
        expect_no_leftovers()
    for report in reports:
        tally.update(dict(zip(("messages", "collectives", "one-sided accesses"), map(int, report), strict=True)))
    return tally


@contextlib.contextmanager
def cleaned_up_after(launcher: subprocess.Popen[bytes], command: list[str], log: Path) -> Iterator[None]:
    """Ends a job that fails, and adds its command and its words to the failure."""
    try:
        yield
    except Failure as failure:
        for process in other_processes():
            send(process, signal.SIGKILL)
        launcher.wait()
        said = re.sub(r"(?m)^(process|played|checked) .*\n", "", log.read_text(errors="replace"))
        raise Failure(f"{failure}\n$ {shlex.join(command)}\n{said[:3000]}") from None


def disturb(job: Scenario, launcher: subprocess.Popen[bytes], log: Path, patience: float) -> Counter[str]:
    chance = random.Random(job.seed)
    tally: Counter[str] = Counter()
    pause = 0.03
    last_words, last_heard = "", time.monotonic()
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(chance.uniform(0, pause))
            return tally
        words = log.read_text(errors="replace")
        if words != last_words:
            last_words, last_heard = words, time.monotonic()
        elif time.monotonic() > last_heard + patience:
            raise Failure(f"hang after {words.count('played')} episodes, with {states()}")
        else:
            # A disturbance could rescue a job that is stuck.
            continue
        # Ever more rarely, so that a slow job still ends.
        pause = min(pause * 1.2, 1)
        ranks = re.findall(r"^process (\d+)$", words, re.MULTILINE)
        if job.stops_ranks and ranks:
            victim = int(chance.choice(ranks))
            tally["ranks stopped"] += send(victim, signal.SIGSTOP)
            time.sleep(chance.uniform(0, 0.01))
            send(victim, signal.SIGCONT)
        if job.cuts_links and ranks:
            tally["sockets reset"] += cut_links(chance.choice(["10.79.0.1", "10.79.1.1", "0.0.0.0/0"]))


def states() -> str:
    listing = subprocess.getoutput("ps -C soak,soak-leaks,soak-device -L -o state=")
    return f"{listing.count('R')} of {len(listing.split())} threads running"


def cut_links(address: str) -> int:
    command = ["ss", "--kill", "--tcp", "--numeric", "--no-header", "state", "established", "dst", address]
    return len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())


def expect_no_leftovers() -> None:
    deadline = time.monotonic() + 10
    while processes := other_processes():
        if time.monotonic() > deadline:
            raise Failure(f"leftover processes {processes}")
        time.sleep(0.01)
    if files := [*Path(os.environ["TMPDIR"]).iterdir(), *Path("/dev/shm").iterdir()]:
        for file in files:
            file.unlink()
        raise Failure(f"leftover files {files}")


def other_processes() -> list[int]:
    """The soak is process 1 of its namespace, so it inherits orphans, and all else there belongs to the job."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def send(process: int, number: int) -> bool:
    try:
        os.kill(process, number)
    except ProcessLookupError:
        return False
    return True
