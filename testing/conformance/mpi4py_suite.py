"""mpi4py's test suite, run on its binary wheel: one entry for each file, face and rank count."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cache
from entry import PROJECT, Entry, Ferry, Result

VERSION = "4.1.2"
PACKAGES = [f"mpi4py=={VERSION}", "numpy==2.4.6"]
SOURCE = cache.FOLDER / f"mpi4py-{VERSION}-source"
LIBRARIES = {"mpich": "libmpi.so.12", "openmpi": "libmpi.so.40"}
FACES = list(LIBRARIES)
SECONDS = 300


def entries(faces: Sequence[str], rank_counts: Sequence[int]) -> list[Entry]:
    environment = subprocess.check_output([PROJECT / "scripts/python-tool", *PACKAGES], text=True).strip()
    python = f"{environment}/bin/python"
    cache.once(SOURCE, partial(download, python))
    return [
        Entry(
            name=f"mpi4py/{file.stem}",
            variant=face,
            ranks=ranks,
            seconds=SECONDS,
            prepare=partial(command, python, face, file.stem),
            judge=partial(judge, ranks),
            variables={"OPENBLAS_NUM_THREADS": "1"},
        )
        for ranks in rank_counts
        for face in faces
        if face in LIBRARIES
        for file in sorted(SOURCE.glob("test/test_*.py"))
    ]


def download(python: str, destination: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = [python, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.run([*pip, "--no-binary", "mpi4py", PACKAGES[0]], cwd=folder, check=True)
        destination.mkdir()
        unpack = ["tar", "-xf", f"{folder}/mpi4py-{VERSION}.tar.gz", "--strip-components=1"]
        subprocess.run(unpack, cwd=destination, check=True)


def command(python: str, face: str, module: str, ferry: Ferry, _work: Path) -> list[str]:
    # By its whole path, so that no other MPI can pass in Ferry's place.
    library = f"MPI4PY_LIBMPI={ferry.prefix}/lib/ferry/{face}/{LIBRARIES[face]}"
    return ["-x", library, python, f"{SOURCE}/test/main.py", "--verbose", "--no-builddir", module]


def judge(ranks: int, status: int, output: str) -> Result:
    """Every rank prints its own count and verdict."""
    ran = [int(count) for count in re.findall(r"Ran (\d+) tests? in", output)]
    verdicts = re.findall(r"^OK(?: \(skipped=(\d+)\))?$", output, re.MULTILINE)
    counts = {
        "mpi4py tests": max(ran, default=0),
        "mpi4py tests skipped": max((int(n or 0) for n in verdicts), default=0),
    }
    if status == 0 and len(ran) == len(verdicts) == ranks:
        return Result("passed", "{} tests, {} skipped".format(*counts.values()), counts=counts)
    failures = sorted(set(re.findall(r"^(?:FAIL|ERROR): (\w+)", output, re.MULTILINE)))
    return Result("failed", " ".join(failures[:8]) or f"exit status {status}", counts=counts)
