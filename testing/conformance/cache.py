"""The folder in which suites are unpacked and built. Several runs may share it at once."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(
    os.environ.get("FERRY_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferry-mpi"
)


def once(path: Path, make: Callable[[Path], object]) -> Path:
    """Unless `path` exists, calls `make` with a name beside it and renames the result into place."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_name(f".{path.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(path)
    return path
