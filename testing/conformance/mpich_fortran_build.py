"""Builds the Fortran programs of MPICH's suite when first needed, without its configure script."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache as remembered
from pathlib import Path

import cache
from entry import BuildError, Ferry, PeerBuildError
from mpich_build import make_variable

LANGUAGES = ["f77", "f90", "f08"]
# What the suite's configure script chooses for gfortran.
FORTRAN_FLAGS = ["-O0", "-w", "-pipe", "-fallow-argument-mismatch", "-fcray-pointer"]
C_FLAGS = ["-O0", "-w", "-pipe", "-DF77_NAME_LOWER_USCORE"]


def language_of(folder: str) -> str | None:
    return next((part for part in folder.split("/") if part in LANGUAGES), None)


def configure(source: Path, tree: Path) -> None:
    """Copies the Fortran part of the suite, and makes the files that its Makefiles would."""
    for folder in [*LANGUAGES, *(f"errors/{language}" for language in LANGUAGES), "include", "util", "dtpools"]:
        shutil.copytree(source / folder, tree / folder)
    for template in tree.glob("**/f77/*/*.h.in"):
        template.with_suffix("").write_text(re.sub("@F77_MPI_(ADDRESS|OFFSET)@", "integer*8", template.read_text()))
    # f08's Makefiles take its C helpers from the other languages. One has a stale copy in its place, which does
    # not compile, and which make would keep because the archive gives all files the same time.
    for makefile in tree.glob("f08/*/Makefile.am"):
        for origin, name in re.findall(r"^\tcp \$\(srcdir\)/(\S+) (\S+)$", makefile.read_text(), re.MULTILINE):
            shutil.copy(makefile.parent / origin, makefile.parent / name)
    rules = re.findall(r"^\S*/ioharness\.\w+:.*\n(?:\t.*\n)+", (tree / "f90/io/Makefile.am").read_text(), re.MULTILINE)
    make = ["make", "-sf-", "srcdir=.", "ioharness.defn", "ioharness.tlt"]
    subprocess.run(make, input="".join(rules).encode(), cwd=tree / "f90/io", check=True)
    merge = ["perl", "--", "-", f"-defn={source}/maint/common.defn", "ioharness.defn", "ioharness.tlt"]
    script = (source / "maint/testmerge.in").read_bytes().partition(b"\n")[2]
    for language in LANGUAGES:
        subprocess.run(merge, input=script, cwd=tree / language / "io", stdout=subprocess.DEVNULL, check=True)


@dataclass
class FortranBuild:
    """The suite's binaries for one face."""

    source: Path
    face: str

    def program(self, ferry: Ferry, folder: str, name: str) -> Path:
        return cache.once(self.built(ferry) / folder / name, lambda output: self.link(ferry, folder, name, output))

    def spawned_by(self, folder: str, name: str) -> list[str]:
        """None of these programs starts another than itself."""
        return []

    @property
    def tree(self) -> Path:
        tree = self.source.with_name(f"{self.source.name}-fortran-sources")
        return cache.once(tree, lambda to: configure(self.source, to))

    def built(self, ferry: Ferry) -> Path:
        version = f"-{interface_digest(ferry.prefix)}" if self.face == "standard" else ""
        return self.source.with_name(f"{self.source.name}-fortran-{self.face}{version}")

    def link(self, ferry: Ferry, folder: str, name: str, output: Path) -> None:
        listed = make_variable(self.tree / folder, f"{name}_SOURCES")
        sources = [self.tree / folder / file for file in listed] or sorted((self.tree / folder).glob(f"{name}.[cf]*"))
        is_c = all(source.suffix == ".c" for source in sources)
        language = language_of(folder)
        shared = ["mtest.c", "mtest_common.c", "mtest_single.c"] if is_c else []
        shared += [] if is_c else [f"mtest_{language}.f" if language == "f77" else f"mtest_{language}.f90"]
        # A program may replace some of what is shared, so that goes into an archive.
        support = cache.once(
            self.built(ferry) / f"libmtest-{'c' if is_c else language}.a", lambda to: self.archive(ferry, shared, to)
        )
        with tempfile.TemporaryDirectory() as work:
            inputs = [self.object(ferry, source, work) if source.suffix == ".c" else source for source in sources]
            headers = [f"-I{self.tree}/f77/attr"]
            command: list[str | Path]
            command = [self.wrapper(ferry, "fort"), *FORTRAN_FLAGS, *headers, *inputs, support, "-o", output]
            run(command, work, BuildError if self.face == "standard" else PeerBuildError)

    def archive(self, ferry: Ferry, names: list[str], output: Path) -> None:
        with tempfile.TemporaryDirectory() as work:
            run(["ar", "rcs", output, *(self.object(ferry, self.tree / "util" / name, work) for name in names)], work)

    def object(self, ferry: Ferry, source: Path, work: str) -> Path:
        if source.suffix == ".c":
            headers = [f"-I{self.tree}/include", f"-I{self.tree}/dtpools/include"]
            run([self.wrapper(ferry, "cc"), *C_FLAGS, *headers, "-c", source], work)
        else:
            run([self.wrapper(ferry, "fort"), *FORTRAN_FLAGS, "-c", source], work)
        return Path(work, f"{source.stem}.o")

    def wrapper(self, ferry: Ferry, language: str) -> str:
        return f"{ferry.prefix}/bin/mpi{language}" if self.face == "standard" else f"mpi{language}.{self.face}"


@remembered
def interface_digest(prefix: Path) -> str:
    """Binaries outlast a build of Ferry, but not a change to what they were compiled against."""
    files = sorted((prefix / "include").glob("mpi*"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def run(command: list[str | Path], folder: str, failure: type[BuildError] = BuildError) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise failure(done.stderr)
