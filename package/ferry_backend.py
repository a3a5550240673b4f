"""The build backend (PEP 517) by which pip makes the wheel from the sources."""

import subprocess
import tempfile
from pathlib import Path

import ferry_wheel
from ferry_tree import PROJECT, Tree


class UnsupportedOperation(Exception):
    pass


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(["make", "install", f"PREFIX={prefix}", "DESTDIR="], cwd=PROJECT, check=True)
        return ferry_wheel.build(Tree(Path(prefix)), Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the repository is the source package: use `pip wheel .` or `make dist`")
