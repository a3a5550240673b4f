"""What a seed stands for: the ranks, the transports, the settings and the disturbances of one job."""

import ctypes.util
import random
import re
from dataclasses import dataclass, field

ALGORITHMS = {
    "barrier": "flat binomial knomial bruck",
    "bcast": "flat binomial knomial halving ring",
    "gather": "flat binomial knomial",
    "scatter": "flat binomial knomial",
    "allgather": "flat ring bruck pairwise",
    "alltoall": "flat bruck pairwise",
    "reduce": "flat binomial knomial halving",
    "allreduce": "flat knomial recursive_doubling halving ring pairwise",
    "reduce_scatter": "flat halving ring pairwise",
    "scan": "flat recursive_doubling ring",
}
# A job sets some of these and leaves the rest alone. Odd sizes make fragments end inside elements.
SETTINGS = {
    "btl_sm_eager_limit": "0 24 1000",
    "btl_sm_max_send_size": "203 4099",
    "btl_sm_queue_depth": "1 4 17",
    "btl_sm_pool_size": "64k",
    "btl_sm_single_copy_mechanism": "none cma",
    "btl_tcp_eager_limit": "0 24 1000",
    "btl_tcp_sndbuf": "16k",
    "btl_tcp_zero_copy": "false",
    "pml_unmatched_budget": "0 4k 64k",
    "mpi_wait_sleep_after_us": "0 20",
    "mpi_overlap": "true false",
    "coll_segment_size": "1k",
    "coll_hierarchy": "false",
    "coll_reproducible": "true",
    "osc_shared_alloc_mem": "true",
} | {f"coll_{name}_algorithm": choices for name, choices in ALGORITHMS.items()}

# The share of the jobs that each takes. `hosts` is shared memory within pretended hosts and TCP between them.
ROUTES = {"sm": 48, "tcp": 20, "hosts": 22, "unix": 6, "ofi": 2, "ucx": 2}
FABRIC_LIBRARIES = {"ofi": "fabric", "ucx": "ucp"}


@dataclass
class Scenario:
    seed: int
    route: str
    ranks: int
    threads: int
    episodes: int
    largest: int
    stream: int
    stops_ranks: bool
    cuts_links: bool
    seeks_leaks: bool
    is_on_device: bool = False
    options: list[str] = field(default_factory=list)

    def arguments(self) -> list[str]:
        return [str(number) for number in (self.seed, self.episodes, self.threads, self.largest, self.stream)]


def missing_routes() -> list[str]:
    return [route for route, library in FABRIC_LIBRARIES.items() if not ctypes.util.find_library(library)]


def scenario(seed: int, has_deaths: bool = False) -> Scenario:
    chance = random.Random(seed)
    [route] = chance.choices(list(ROUTES), list(ROUTES.values()))
    is_fabric = route in FABRIC_LIBRARIES
    ranks = chance.choice([2, 3] if is_fabric else [1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 11, 18])
    ranks += 2 * has_deaths
    threads = chance.choice([1, 1, 1, 2, 3]) if ranks < 8 else 1
    stops_ranks = chance.random() < 0.4
    share = chance.choice([0, 0.2, 0.6])
    settings = {name: chance.choice(values.split()) for name, values in SETTINGS.items() if chance.random() < share}
    # With these nearly every message takes a round trip.
    is_slow = is_fabric or any(re.search("eager_limit|queue_depth|budget|sndbuf", name) for name in settings)
    job = Scenario(
        seed,
        route,
        ranks,
        threads,
        episodes=max(8, (100 if route == "sm" else 50) // max(ranks * threads // 3, 1)),
        largest=chance.choice([300, 20_000, 200_000, 1_500_000]),
        stream=5_000 if is_slow else 300_000,
        stops_ranks=stops_ranks,
        cuts_links=route in ("tcp", "hosts") and chance.random() < 0.6,
        # The leak checker stops the process itself, and the fabric libraries have leaks of their own.
        seeks_leaks=not stops_ranks and not is_fabric and chance.random() < 0.3,
    )
    settings |= {
        "tcp": {"btl": "self,tcp"},
        "unix": {"btl": "^sm"},
        "ofi": {"btl": "self", "pml": "cm", "mtl": "ofi", "mtl_ofi_provider_include": "tcp"},
        "ucx": {"btl": "self", "pml": "cm", "mtl": "ucx"},
    }.get(route, {"pml": "csum"} if chance.random() < 0.1 else {})
    # Waking to report would rescue a rank whose wake-up was lost.
    settings["mpi_wait_wake_to_report"] = chance.choice(["false", "false", "false", "true"])
    job.options = ["-n", str(ranks)] + [word for setting in settings.items() for word in ("--mca", *setting)]
    if route == "hosts":
        hosts = ",".join(f"host{number}:{ranks}" for number in range(chance.randint(2, 3)))
        job.options += ["-H", hosts, "--map-by", "node", "--bind-to", "none"]
    if not has_deaths and not job.seeks_leaks and chance.random() < 0.15:
        job.is_on_device, job.stream = True, min(job.stream, 30_000)
        job.options += ["--mca", "device_staging_size", chance.choice(["1m", "2m", "16m"])]
        job.options += ["--mca", "device_kernels", str(job.largest <= 20_000 and chance.random() < 0.5)]
    return job
