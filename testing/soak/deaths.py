"""Runs one job that is to outlive its ranks, and kills some ranks and hosts. Only for the soak's own namespaces."""

import contextlib
import random
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from job import Failure, cleaned_up_after, expect_no_leftovers, send
from scenario import Scenario


def run(job: Scenario, mpiexec: Path, folder: Path, patience: float) -> Counter[str]:
    """Returns what was done to the job."""
    command = [str(mpiexec), "--with-ft", "ulfm", *job.options, str(folder / "survivor"), str(job.seed)]
    log, stop = folder / "log", folder / "stop"
    stop.unlink(missing_ok=True)
    with log.open("w") as output:
        launcher = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder)
    with cleaned_up_after(launcher, command, log):
        living = await_ranks(job, log, patience)
        tally = kill_some(job, living, stop, launcher.pid)
        stop.touch()
        try:
            status = launcher.wait(patience)
        except subprocess.TimeoutExpired:
            raise Failure(f"hang after {dict(tally)}") from None
        digests = dict(re.findall(r"^survivor (\d+) agreed on (\d+)$", log.read_text(errors="replace"), re.MULTILINE))
        opinions = {digests.get(str(process)) for process in living}
        if status != 0 or len(opinions) != 1 or None in opinions:
            raise Failure(f"status {status}, and the survivors {list(living)} agreed on {opinions}")
        expect_no_leftovers()
    return tally


def await_ranks(job: Scenario, log: Path, patience: float) -> dict[int, int]:
    """Returns each rank's process with its parent, which is the daemon of its host."""
    deadline = time.monotonic() + patience
    while len(ranks := re.findall(r"^process (\d+)\n", log.read_text(errors="replace"), re.MULTILINE)) < job.ranks:
        if time.monotonic() > deadline:
            raise Failure("it did not start")
        time.sleep(0.005)
    with contextlib.suppress(OSError):
        return {int(rank): int(Path(f"/proc/{rank}/stat").read_text().rpartition(")")[2].split()[1]) for rank in ranks}
    raise Failure("a rank ended early")


def kill_some(job: Scenario, living: dict[int, int], stop: Path, launcher: int) -> Counter[str]:
    chance = random.Random(job.seed)
    tally: Counter[str] = Counter()
    for _ in range(min(chance.randint(1, 3), job.ranks - 1)):
        # Some die during the recovery from the last death, and some as the job ends.
        time.sleep(chance.uniform(0, chance.choice([0.002, 0.1])))
        if chance.random() < 0.1:
            stop.touch()
            time.sleep(chance.uniform(0, 0.005))
        victim = chance.choice(list(living))
        host = [rank for rank, daemon in living.items() if daemon == living[victim]]
        is_host = living[victim] != launcher and len(host) < len(living) and chance.random() < 0.5
        if len(living) > 1:
            tally["hosts killed" if is_host else "ranks killed"] += send(
                living[victim] if is_host else victim, signal.SIGKILL
            )
            for rank in host if is_host else [victim]:
                del living[rank]
    return tally
