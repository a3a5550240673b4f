"""The MPI libraries that the benchmarks compare, how to build for and launch each, and their table."""

import os
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
PEER_NAMES = ["openmpi", "mpich", "mvapich", "impi"]
TCP_CASES = ["pingpong-8", "pingpong-16k", "pingpong-4m", "stream-8", "stream-4k", "stream-1m"]
RUN_LIMIT_SECONDS = 90


@dataclass
class Library:
    name: str
    prefix: Path
    env: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)  # per suite

    def environment(self) -> dict[str, str]:
        return {**os.environ, "PATH": f"{self.prefix}/bin:{os.environ['PATH']}", **self.env}

    def build(self, source: str, folder: Path) -> Path:
        binary = folder / f"{source}-{self.name}"
        flags = ["-O2", f"-Wl,-rpath,{self.prefix}/lib", *os.environ.get("CFLAGS", "").split()]
        subprocess.run(
            [self.prefix / "bin/mpicc", HERE / f"{source}.c", "-o", binary, *flags], env=self.environment(), check=True
        )
        return binary

    def run(self, suite: str, ranks: int, *program: object) -> str | None:
        """The job's output, or None where it failed or ran out of time."""
        command = [self.prefix / "bin/mpiexec", *self.flags.get(suite, []), "-n", ranks, *program]
        job = subprocess.Popen(
            [str(word) for word in command],
            env=self.environment(),
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            output, errors = job.communicate(timeout=RUN_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            output, errors = job.communicate()
        if job.returncode != 0:
            print(f"{self.name} failed in {suite}: {errors.strip()[-300:]}", file=sys.stderr)
            return None
        return output


def ferry(prefix: Path) -> Library:
    tcp = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
    return Library("ours", prefix.resolve(), flags={"tcp": tcp})


def peer(name: str) -> Library:
    """Each peer with cores bound, told when the machine is crowded, and kept on loopback."""
    prefix = PEERS / name
    if not (prefix / "bin/mpiexec").exists():
        if name == "impi":
            subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
            subprocess.run([prefix / "bin/pip", "-q", "install", "impi_rt", "impi_devel"], check=True)
        else:
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", name], check=True)
    loopback = {"FI_TCP_IFACE": "lo", "UCX_NET_DEVICES": "lo"}
    if name == "openmpi":
        env = {"OMPI_CC": "gcc", "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        sm = ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
        return Library(
            name,
            prefix,
            env | loopback,
            {
                "shm": sm,
                "crowded": [*sm, "--oversubscribe"],
                "startup": [*sm, "--oversubscribe"],
                "tcp": ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"],
            },
        )
    if name == "impi":
        env = {
            "I_MPI_ROOT": str(prefix),
            "I_MPI_FABRICS": "shm",
            "I_MPI_HYDRA_IFACE": "lo",
            "LD_LIBRARY_PATH": f"{prefix}/lib",
            "FI_PROVIDER_PATH": f"{prefix}/lib",
        }
        yields = ["-genv", "I_MPI_THREAD_YIELD", "2", "-genv", "I_MPI_SPIN_COUNT", "1"]
        # Its collectives use shared memory on one machine, whatever the fabric.
        no_shared_memory = ["-genv", "I_MPI_FABRICS", "ofi", "-genv", "I_MPI_COLL_INTRANODE", "pt2pt"]
        return Library(
            name,
            prefix,
            env | loopback,
            {
                "crowded": yields,
                "startup": yields,
                "tcp": [*no_shared_memory, "-genv", "FI_PROVIDER", "tcp"],
            },
        )
    bound = ["-iface", "lo", "-bind-to", "core"]
    return Library(
        name,
        prefix,
        {"MPICH_CC": "gcc", "FI_PROVIDER": "tcp"} | loopback,
        {
            "shm": bound,
            "crowded": ["-iface", "lo"],
            "startup": ["-iface", "lo"],
            "tcp": [
                *bound,
                "-genv",
                "MPIR_CVAR_NOLOCAL",
                "1",
                "-genv",
                "MVP_NOLOCAL",
                "1",
                "-genv",
                "MPIR_CVAR_CH4_NETMOD",
                "ofi",
                "-genv",
                "MVP_CH4_NETMOD",
                "ofi",
            ],
        },
    )


def debian_open_mpi(folder: Path) -> Library:
    """The Open MPI that Debian's programs and fabric libraries are built for, with its commands put in `folder`."""
    (folder / "bin").mkdir()
    for tool in ("mpicc", "mpiexec"):
        (folder / "bin" / tool).symlink_to(f"/usr/bin/{tool}.openmpi")
    sm = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    yields = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    tcp = ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
    windows_by_tcp = ["--mca", "osc", "pt2pt"]
    return Library("openmpi", folder, as_root, {"shm": sm, "crowded": sm + yields, "tcp": tcp + windows_by_tcp})


def report(suite: str, medians: dict[str, dict[str, float]], names: list[str]) -> dict[str, float]:
    """Prints a table of times by case and library, and returns each case's ratio."""
    print(f"\n{suite:<16}" + "".join(f"{name:>14}" for name in names) + f"{'x best':>9}")
    ratios = {}
    for case, times in medians.items():
        peers = [value for name, value in times.items() if name not in ("ours", "floor")]
        if "ours" in names and peers:  # a case that we failed to finish scores next to nothing
            ratios[case] = min(peers) / times["ours"] if "ours" in times else 1e-9
        cells = "".join(f"{times[name]:>14.3f}" if name in times else f"{'-':>14}" for name in names)
        print(f"{case:<16}{cells}" + (f"{ratios[case]:>9.2f}" if case in ratios else ""))
    if ratios:
        print(
            f"{suite}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}, worst {min(ratios.values()):.2f}"
        )
    return ratios
