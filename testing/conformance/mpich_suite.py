"""The strict C and Fortran entries of MPICH 4.0.2's test suite, read from its own lists."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cache
import mpich_build
from entry import PROJECT, Entry, Ferry, Result
from mpich_fortran_build import LANGUAGES, FortranBuild, language_of

SOURCE = cache.FOLDER / "mpich-4.0.2-tests"
FOLDERS = [
    "attr",
    "coll",
    "comm",
    "datatype",
    "errhan",
    "ft",
    "group",
    "info",
    "init",
    "io",
    "mpi_t",
    "part",
    "pt2pt",
    "rma",
    "spawn",
    "topo",
    "errors/attr",
    "errors/coll",
    "errors/comm",
    "errors/datatype",
    "errors/group",
    "errors/io",
    "errors/pt2pt",
    "errors/rma",
    "errors/spawn",
    "errors/topo",
    "threads/coll",
    "threads/comm",
    "threads/init",
    "threads/mpi_t",
    "threads/part",
    "threads/pt2pt",
    "threads/rma",
    "threads/spawn",
]
# These are not portable MPI, so they are built for the face that stands in for MPICH.
ONLY_FOR_MPICH = {
    # They use removed calls, MPICH's extensions, or handles as integers.
    "coll/nonblocking2",
    "coll/nonblocking3",
    "datatype/pack_external",
    "errhan/adderr",
    "io/async",
    "pt2pt/sendself",
    # They expect a communicator or window to follow later changes to MPI_COMM_WORLD's error handler.
    "errors/attr/keyvalmis",
    "errors/comm/comm_create_group_nullarg",
    "errors/comm/comm_create_nullarg",
    "errors/comm/comm_split_nullarg",
    "errors/comm/comm_split_type_nullarg",
    # They compare a message handle with MPI_REQUEST_NULL.
    "threads/pt2pt/mt_improbe_isendrecv",
    "threads/pt2pt/mt_improbe_sendrecv",
    "threads/pt2pt/mt_improbe_sendrecv_huge",
    # It expects MPI_COMM_NULL where the standard gives a grid of no dimensions.
    "topo/cartsuball",
}
# They pass sections with gaps to nonblocking calls, which Open MPI's mpi_f08 says that it does not support.
NOT_FOR_OPEN_MPI = {"f08/subarray/test14", "f08/subarray/test15"}
# Its entries expect errors that the standard does not demand, and Ferry gives only with coll_strict.
STRICT_FOLDER = "errors/coll"
# None of its entries is strict, since they use MPICH's extensions to outlive ranks.
SURVIVAL_FOLDER = "ft"
USUAL_SECONDS = 180


def entries(faces: Sequence[str]) -> list[Entry]:
    cache.once(SOURCE, download)
    folders = [(folder, face) for face in faces for folder in FOLDERS + fortran_folders()]
    return [entry for folder, face in folders for entry in entries_of(folder, face)]


def fortran_folders() -> list[str]:
    # The suite's list of error tests names no f08 folder; the one program that lies there is not valid Fortran.
    tops = [*LANGUAGES, "errors/f77", "errors/f90"]
    return [str(path.parent.relative_to(SOURCE)) for top in tops for path in sorted(SOURCE.glob(f"{top}/*/Makefile.am"))]


def download(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROJECT / "scripts/debian-source", "mpich", folder], check=True)
        shutil.copytree(Path(folder, "test/mpi"), destination, symlinks=True)
    mpich_build.configure(destination)


def entries_of(folder: str, face: str) -> Iterator[Entry]:
    listing = next(path for name in ("testlist.in", "testlist") if (path := SOURCE / folder / name).exists())
    text = listing.read_text().replace("@ALLOCMEMF@", "allocmemf 1").replace("@ALLOCMEMFC@", "allocmemf90 1")
    for line in text.splitlines():
        # configure would turn each @switch@ into nothing, or into a comment where a feature is off.
        words = re.sub(r"@\w+@|#.*", "", line).split()
        is_strict = len(words) >= 2 and (folder == SURVIVAL_FOLDER or "strict=false" not in map(str.lower, words))
        if is_strict and (face != "openmpi" or f"{folder}/{words[0]}" not in NOT_FOR_OPEN_MPI):
            yield parse_entry(folder, face, words)


def parse_entry(folder: str, face: str, words: list[str]) -> Entry:
    program, ranks, *rest = words
    if f"{folder}/{program}" in ONLY_FOR_MPICH or folder == SURVIVAL_FOLDER:
        face = "mpich"
    build = FortranBuild(SOURCE, face) if language_of(folder) else mpich_build.Build(SOURCE, face)
    pairs = [word.partition("=")[::2] for word in rest]
    settings = dict(pairs)
    arguments = [value for key, value in pairs if key == "arg"]
    variables = [value for key, value in pairs if key == "env"]
    judges = {None: must_report_no_errors, "TestStatusNoErrors": must_print_no_errors}
    judge = judges.get(settings.get("resultTest"), must_fail)
    entry = Entry(
        name=f"mpich/{folder}/{program}",
        variant=" ".join([face, *arguments, *variables]),
        ranks=int(ranks),
        seconds=int(settings.get("timeLimit", USUAL_SECONDS)),
        prepare=partial(prepare, build, folder, program, arguments),
        judge=judge,
        variables=dict(variable.partition("=")[::2] for variable in variables),
        gigabytes=float(settings.get("mem", 0)),
    )
    if folder == STRICT_FOLDER:
        entry.variables["FERRY_MCA_coll_strict"] = "1"
    if settings.get("mpiexecarg") == "-disable-auto-cleanup":
        entry.variables["FERRY_MCA_mpi_ft_enable"] = "1"
    elif judge is must_fail and "timeLimit" in settings:
        # Such an entry never ends, and tests that the launcher enforces a limit.
        entry.variables["MPIEXEC_TIMEOUT"] = "2"
    return entry


def prepare(
    build: mpich_build.Build | FortranBuild, folder: str, program: str, arguments: list[str], ferry: Ferry, work: Path
) -> list[str]:
    for name in {program, *build.spawned_by(folder, program)}:
        (work / name).symlink_to(build.program(ferry, folder, name))
    return [f"./{program}", *arguments]


def must_report_no_errors(status: int, output: str) -> Result:
    if status != 0:
        return Result("failed", f"exit status {status}")
    return must_print_no_errors(status, output)


def must_print_no_errors(_status: int, output: str) -> Result:
    if not re.search(r"^\s*No [Ee]rrors\s*$", output, re.MULTILINE) or re.search(r"Found \d+ errors", output):
        return Result("failed", 'did not report "No Errors"')
    return Result("passed")


def must_fail(status: int, _output: str) -> Result:
    if status in (126, 127):
        return Result("failed", "did not start")
    return Result("passed") if status != 0 else Result("failed", "should have ended with an error")
