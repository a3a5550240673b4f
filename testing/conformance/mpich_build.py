"""Builds the programs of MPICH's suite when first needed, without its configure script."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import cache
from entry import BuildError, Ferry

FEATURES = [
    "HAVE_STDARG_H",
    "HAVE_STDINT_H",
    "HAVE_STDLIB_H",
    "HAVE_STRING_H",
    "HAVE_STRINGS_H",
    "HAVE_UNISTD_H",
    "HAVE_LIMITS_H",
    "HAVE_SYS_TIME_H",
    "HAVE_SYS_RESOURCE_H",
    "HAVE_PTHREAD_H",
    "HAVE_PTHREAD_BARRIER_INIT",
    "HAVE_GETRUSAGE",
    "HAVE_LONG_LONG",
    "HAVE_LONG_DOUBLE",
    "HAVE_FLOAT__COMPLEX",
    "HAVE_DOUBLE__COMPLEX",
    "HAVE_LONG_DOUBLE__COMPLEX",
    "HAVE__BOOL",
    "HAVE_MPI_WIN_CREATE",
    "HAVE_MPI_IO",
    "HAVE_MPI_INTEGER16",
    "HAVE_MPI_SPAWN",
    "HAVE_MPI_INIT_THREAD",
    "USE_STRICT_MPI",
]


def configure(source: Path) -> None:
    defines = "".join(f"#define {feature} 1\n" for feature in FEATURES)
    for header in ("include/mpitestconf.h", "dtpools/dtpoolsconf.h"):
        (source / header).write_text(defines + "#define THREAD_PACKAGE_NAME THREAD_PACKAGE_POSIX\n")


@dataclass
class Build:
    """The suite's binaries for one face. They depend only on its ABI, so they outlast any one build of Ferry."""

    source: Path
    face: str

    def program(self, ferry: Ferry, folder: str, name: str) -> Path:
        return cache.once(self.built / folder / name, lambda output: self.link(ferry, folder, name, output))

    def spawned_by(self, folder: str, name: str) -> list[str]:
        """The programs that this one starts."""
        text = "".join(path.read_text(errors="replace") for path in self.sources(folder, name))
        return [other for other in re.findall(r'"\./(\w+)"', text) if (self.source / folder / f"{other}.c").exists()]

    @property
    def built(self) -> Path:
        return self.source.with_name(f"{self.source.name}-{self.face}")

    def link(self, ferry: Ferry, folder: str, name: str, output: Path) -> None:
        threaded = folder.startswith("threads/")
        flavour = ["-DMTEST_USE_THREAD"] if threaded else []
        support = cache.once(
            self.built / f"support{'-threads' * threaded}", lambda to: self.support(ferry, flavour, to)
        )
        flags = [flag for flag in make_variable(self.source / folder, f"{name}_CPPFLAGS") if flag.startswith("-D")]
        library = [f"-L{ferry.prefix}/lib", "-lmpi_abi"] if self.face == "standard" else []
        inputs = [*self.sources(folder, name), support / "libmtest.a"]
        self.compile(ferry, support, [*flavour, *flags, *inputs, *library, "-lm", "-o", output])

    def support(self, ferry: Ferry, flavour: list[str], folder: Path) -> None:
        """Builds the library that all the programs share."""
        folder.mkdir()
        utilities = ["mtest", "mtest_common", "dtypes", "mtest_thread" if flavour else "mtest_single"]
        sources = [*self.source.glob("dtpools/src/*.c"), *(self.source / f"util/{name}.c" for name in utilities)]
        self.compile(ferry, folder, [*flavour, "-c", *sources])
        subprocess.run(["ar", "rcs", folder / "libmtest.a", *folder.glob("*.o")], check=True)

    def compile(self, ferry: Ferry, support: Path, words: list[str | Path]) -> None:
        # Ferry's own wrapper would add a run path, which would tie the binary to one tree.
        compiler = ["cc", f"-I{ferry.prefix}/include"] if self.face == "standard" else [f"mpicc.{self.face}"]
        headers = [f"-I{self.source}/include", f"-I{self.source}/dtpools/include"]
        command = [*compiler, "-O0", "-w", "-pipe", "-pthread", *headers, *words]
        done = subprocess.run(command, cwd=support, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BuildError(done.stderr)

    def sources(self, folder: str, name: str) -> list[Path]:
        listed = make_variable(self.source / folder, f"{name}_SOURCES") or [f"{name}.c"]
        return [self.source / folder / file for file in listed if file.endswith(".c")]


def make_variable(folder: Path, name: str) -> list[str]:
    makefile = (folder / "Makefile.am").read_text().replace("\\\n", " ")
    found = re.search(rf"^{name.replace('-', '_')}\s*=(.*)", makefile, re.MULTILINE)
    return found[1].split() if found else []
