//! What differs between the C, C++ and Fortran wrappers.

/// A language, and how users choose its compiler.
pub struct Language {
    pub name: &'static str,
    default_compiler: &'static str,
    /// Variables that name the compiler, strongest first.
    pub variables: &'static [&'static str],
    /// MPICH's options that name the compiler.
    pub options: &'static [&'static str],
    /// What a program links, in order.
    pub libraries: &'static [&'static str],
    /// The file in `include/` that is there only if this language's compiler was at installation.
    pub compiled_interface: Option<&'static str>,
}

static C: Language = Language {
    name: "C",
    default_compiler: "cc",
    variables: &["FERRY_CC", "OMPI_CC", "MPICH_CC"],
    options: &["-cc="],
    libraries: &["mpi_abi"],
    compiled_interface: None,
};

static CXX: Language = Language {
    name: "C++",
    default_compiler: "c++",
    variables: &["FERRY_CXX", "OMPI_CXX", "MPICH_CXX"],
    options: &["-cxx=", "-CC="],
    libraries: &["mpi_abi"],
    compiled_interface: None,
};

static FORTRAN: Language = Language {
    name: "Fortran",
    default_compiler: "gfortran",
    variables: &["FERRY_FC", "OMPI_FC", "MPICH_FC", "OMPI_F77", "MPICH_F90", "MPICH_F77"],
    options: &["-fc=", "-f90=", "-f77="],
    libraries: &["mpifort_ferry", "mpi_abi"],
    compiled_interface: Some("mpi.mod"),
};

impl Language {
    /// The language of the wrapper called `name`, which may carry a suffix as in `mpicxx.ferry`.
    pub fn of_wrapper(name: &str) -> &'static Self {
        match name.split('.').next() {
            Some("mpicxx" | "mpic++" | "mpiCC") => &CXX,
            Some("mpifort" | "mpif90" | "mpif77") => &FORTRAN,
            _ => &C,
        }
    }

    /// The compiler's command, which may be several words, as in `ccache gcc`.
    pub fn compiler(&self, lookup: impl Fn(&str) -> Option<String>) -> String {
        let chosen = self
            .variables
            .iter()
            .filter_map(|variable| lookup(variable))
            .find(|text| !text.trim().is_empty());
        chosen.unwrap_or_else(|| self.default_compiler.to_owned())
    }
}
