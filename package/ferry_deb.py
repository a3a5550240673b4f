"""The Debian package. It takes no name that another MPI has, and leaves the `mpi` alternatives alone."""

import os
import subprocess
import tempfile
from pathlib import Path

from ferry_tree import NAME, SUMMARY, Tree, open_to_all

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# Each folder of the tree whose files are also offered under /usr.
OFFERED = ["bin", "share/man/man1", "share/bash-completion/completions"]


def build(tree: Tree, output: Path) -> Path:
    architecture = ARCHITECTURES[tree.machine]
    package = output / f"{NAME}_{tree.version}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        home, settings = root / "usr/lib" / NAME, root / "etc" / NAME
        tree.copy(home)
        settings.parent.mkdir()
        (home / "etc").rename(settings)
        (home / "etc").symlink_to(f"/etc/{NAME}")
        for offered in OFFERED:
            for file in (home / offered).glob("*"):
                link(root / "usr" / offered / public_name(file), file)
        link(root / "usr/share/doc" / NAME, home / "share/doc" / NAME)
        for module in (home / "share/modulefiles").iterdir():
            link(root / "usr/share/modules/modulefiles" / module.name, module)

        kilobytes = sum(path.lstat().st_size for path in root.rglob("*")) // 1024
        (root / "DEBIAN").mkdir()
        (root / "DEBIAN/conffiles").write_text("".join(f"/etc/{NAME}/{file.name}\n" for file in settings.iterdir()))
        (root / "DEBIAN/control").write_text(control(tree, architecture, kilobytes))
        open_to_all(root)
        command = ["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", str(root), str(package)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return package


def public_name(file: Path) -> str:
    """`mpiexec` becomes `mpiexec.ferry`, like Debian's `mpiexec.mpich`."""
    return file.name if file.name.startswith("ferry") else f"{file.stem}.ferry{file.suffix}"


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def control(tree: Tree, architecture: str, kilobytes: int) -> str:
    return f"""\
Package: {NAME}
Version: {tree.version}
Architecture: {architecture}
Maintainer: The Ferry MPI project
Installed-Size: {kilobytes}
Depends: libc6 (>= {tree.glibc}), libgcc-s1
Recommends: gcc, libc6-dev, openssh-client
Suggests: g++, gfortran
Section: net
Priority: optional
Description: {SUMMARY}
 The commands are mpiexec.ferry, mpicc.ferry and so on. To have them under
 their plain names, put /usr/lib/{NAME}/bin on your PATH.
"""
