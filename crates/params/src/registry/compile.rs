//! The compiler wrappers.

parameters! {
    "Compiling";

    /// The binary interface that `mpicc` and its kin build for, unless their option `--abi` names one.
    ///
    /// Set it in the site's parameter file if the site's libraries were built with Open MPI or with MPICH.
    ABI: &'static str = choice("wrapper_abi", &["standard", "mpich", "openmpi"]).variables(&["FERRY_ABI"]);
}
