"""An installed Ferry MPI, which is all that a package is made from."""

import re
import shutil
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
NAME = "ferry-mpi"
SUMMARY = "An implementation of MPI-5.0 that also runs programs built with Open MPI or MPICH"
LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]
# By the number in an ELF header.
MACHINES = {62: "x86_64", 183: "aarch64"}
OLDEST_GLIBC_MINOR = 17


class Tree:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        # The tree may be for another processor, so none of its programs is run.
        self.version = re.findall(r"(?m)^Version: (\S+)", (prefix / "lib/pkgconfig/ferry-mpi.pc").read_text())[0]
        self.machine = MACHINES[int.from_bytes(header(prefix / "bin/mpiexec")[18:20], "little")]
        files = [path for folder in ("bin", "lib") for path in (prefix / folder).rglob("*") if path.is_file()]
        binaries = [file for file in files if header(file).startswith(b"\x7fELF")]
        needs = subprocess.check_output(["readelf", "--version-info", *binaries], text=True)
        minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)]
        self.glibc = f"2.{max(OLDEST_GLIBC_MINOR, *minors)}"

    def copy(self, destination: Path) -> None:
        """Copies the tree with its licences, readable by all whatever the builder's umask."""
        for folder in ("bin", "etc", "include", "lib", "share"):
            shutil.copytree(self.prefix / folder, destination / folder, symlinks=True)
        documents = destination / "share/doc" / NAME
        documents.mkdir(parents=True, exist_ok=True)
        for licence in LICENCES:
            shutil.copy(PROJECT / licence, documents)
        open_to_all(destination)


def header(file: Path) -> bytes:
    with open(file, "rb") as opened:
        return bytes(opened.read(20))


def open_to_all(folder: Path) -> None:
    subprocess.run(["chmod", "-R", "u+w,go-w,a+rX", folder], check=True)
