"""The Spack package. It builds the checkout that it is part of."""

from pathlib import Path
from types import ModuleType

from spack.package import (
    EnvironmentModifications,
    LibraryList,
    Spec,
    depends_on,
    find_libraries,
    license,
    provides,
    requires,
    version,
)
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class FerryMpi(MakefilePackage):
    """An implementation of MPI-5.0 that also runs programs built with Open MPI or MPICH."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("MIT OR Apache-2.0")
    version("main", branch="main")
    provides("mpi@:5.0")

    requires("platform=linux")
    requires("%fortran=gcc", msg="the Fortran modules are written for gfortran")
    depends_on("c", type="build")
    depends_on("fortran", type="build")
    depends_on("rust@1.95:", type="build")

    build_targets = ("build", "PROFILE=release")

    @property
    def install_targets(self) -> list[str]:
        return ["install", f"PREFIX={self.prefix}"]

    @property
    def libs(self) -> LibraryList:
        return find_libraries(["libmpifort_ferry", "libmpi_abi"], root=self.prefix.lib)

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", f"{self.stage.path}/cargo")
        env.set("FERRY_FC", self["fortran"].fortran)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.set("FERRY_FC", self["fortran"].fortran)
        for variable, wrapper in {"MPICC": "mpicc", "MPICXX": "mpicxx", "MPIF77": "mpif77", "MPIF90": "mpif90"}.items():
            env.set(variable, f"{self.prefix.bin}/{wrapper}")

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        for variable, name in {"FERRY_CC": "spack_cc", "FERRY_CXX": "spack_cxx", "FERRY_FC": "spack_fc"}.items():
            if compiler := getattr(dependent_spec.package.module, name, None):
                env.set(variable, compiler)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpifc = self.prefix.bin.mpifort
        self.spec.mpif77 = self.prefix.bin.mpif77
