"""An installed Ferry MPI, which is all that a package is made from."""

import platform
import shutil
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
NAME = "ferry-mpi"
SUMMARY = "An implementation of MPI-5.0 that also runs programs built with Open MPI or MPICH"
LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]
# What is built here needs no newer C library than the one that is here.
GLIBC = platform.libc_ver()[1]


class Tree:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        first_line, *_ = subprocess.check_output([prefix / "bin/mpiexec", "--version"], text=True).splitlines()
        self.version = first_line.split()[-1]

    def copy(self, destination: Path) -> None:
        """Copies the tree with its licences, readable by all whatever the builder's umask."""
        for folder in ("bin", "etc", "include", "lib", "share"):
            shutil.copytree(self.prefix / folder, destination / folder, symlinks=True)
        documents = destination / "share/doc" / NAME
        documents.mkdir(parents=True, exist_ok=True)
        for licence in LICENCES:
            shutil.copy(PROJECT / licence, documents)
        open_to_all(destination)


def open_to_all(folder: Path) -> None:
    subprocess.run(["chmod", "-R", "u+w,go-w,a+rX", folder], check=True)
