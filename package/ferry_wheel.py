"""The wheel. pip unpacks it over a virtual environment's own bin, include, lib and share."""

import base64
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from ferry_tree import NAME, SUMMARY, Tree


def build(tree: Tree, output: Path) -> Path:
    stem = f"{NAME.replace('-', '_')}-{tree.version}"
    tag = f"py3-none-manylinux_{tree.glibc.replace('.', '_')}_{tree.machine}"
    compiler = "cc" if tree.machine == platform.machine() else f"{tree.machine}-linux-gnu-gcc"
    wheel = output / f"{stem}-{tag}.whl"
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        data, about = top / f"{stem}.data/data", top / f"{stem}.dist-info"
        tree.copy(data)
        # mpi4py looks in the environment's `lib` first, and has no module for the standard ABI.
        (data / "lib/libmpi.so.12").symlink_to("ferry/mpich/libmpi.so.12")
        for link, target in [(path, path.resolve()) for path in data.rglob("*") if path.is_symlink()]:
            replace_link(link, target, compiler)
        about.mkdir()
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {tree.version}\nSummary: {SUMMARY}\n"
            "License: MIT OR Apache-2.0\n"
        )
        (about / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\nTag: {tag}\n")
        archive(top, about / "RECORD", wheel)
    return wheel


def replace_link(link: Path, target: Path, compiler: str) -> None:
    """A wheel cannot hold symbolic links, and a copy of a library could be loaded beside the original."""
    relative = os.path.relpath(target, link.parent.resolve())
    link.unlink()
    if link.suffix == ".so" and link.parent.name == "lib":
        link.write_text(f"INPUT({relative})\n")
    elif ".so" in link.suffixes:
        write_library_that_loads(f"$ORIGIN/{relative}", link, compiler)
    else:
        shutil.copy(target, link)


def write_library_that_loads(needed: str, library: Path, compiler: str) -> None:
    empty = [compiler, "-shared", "-nostdlib", "-x", "c", os.devnull, "-x", "none"]
    # The linker records a dependency by its soname, so it is given a stand-in that has the path for one.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*empty, f"-Wl,-soname,{needed}", "-o", f"{folder}/stand-in.so"], check=True)
        subprocess.run([*empty, "-Wl,--no-as-needed", f"{folder}/stand-in.so", "-o", str(library)], check=True)


def archive(top: Path, record: Path, wheel: Path) -> None:
    lines = []
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
        for file in sorted(path for path in top.rglob("*") if path.is_file()):
            content = file.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            lines.append(f"{file.relative_to(top)},sha256={digest},{len(content)}\n")
            zipped.write(file, file.relative_to(top))
        record.write_text("".join(lines) + f"{record.relative_to(top)},,\n")
        zipped.write(record, record.relative_to(top))
