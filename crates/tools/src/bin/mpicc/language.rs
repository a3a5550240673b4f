//! What differs between the C, C++ and Fortran wrappers.

use ferry_params::InstalledFace;

/// A language, and how users choose its compiler.
pub struct Language {
    pub name: &'static str,
    pub default_compiler: &'static str,
    /// Variables that name the compiler, strongest first.
    pub variables: &'static [&'static str],
    /// MPICH's options that name the compiler.
    pub options: &'static [&'static str],
    /// The file in `include/` that is there only if this language's compiler was at installation.
    pub compiled_interface: Option<&'static str>,
}

static C: Language = Language {
    name: "C",
    default_compiler: "cc",
    variables: &["FERRY_CC", "OMPI_CC", "MPICH_CC", "I_MPI_CC"],
    options: &["-cc="],
    compiled_interface: None,
};

static CXX: Language = Language {
    name: "C++",
    default_compiler: "c++",
    variables: &["FERRY_CXX", "OMPI_CXX", "MPICH_CXX", "I_MPI_CXX"],
    options: &["-cxx=", "-CC="],
    compiled_interface: None,
};

pub static FORTRAN: Language = Language {
    name: "Fortran",
    default_compiler: "gfortran",
    variables: &[
        "FERRY_FC",
        "OMPI_FC",
        "MPICH_FC",
        "OMPI_F77",
        "MPICH_F90",
        "MPICH_F77",
        "I_MPI_F90",
        "I_MPI_FC",
        "I_MPI_F77",
    ],
    options: &["-fc=", "-f90=", "-f77="],
    compiled_interface: Some("mpi.mod"),
};

impl Language {
    /// The language of the wrapper called `name`, which may carry a suffix as in `mpicxx.ferry`.
    pub fn of_wrapper(name: &str) -> &'static Self {
        match name.split('.').next() {
            Some("mpicxx" | "mpic++" | "mpiCC" | "mpigxx" | "mpiicpc" | "mpiicpx") => &CXX,
            Some("mpifort" | "mpif90" | "mpif77" | "mpiifort" | "mpiifx") => &FORTRAN,
            _ => &C,
        }
    }

    /// The compiler's command if a variable has one. It may be several words, as in `ccache gcc`.
    pub fn chosen_compiler(&self, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
        self.variables.iter().filter_map(|it| lookup(it)).find(|text| !text.trim().is_empty())
    }

    /// What a program links, in order.
    pub fn libraries(&self, face: &InstalledFace) -> &'static [&'static str] {
        face.libraries(std::ptr::eq(self, &FORTRAN))
    }
}

/// The compiler in the name of one of Intel MPI's wrappers.
pub fn named_compiler(wrapper: &str) -> Option<&str> {
    match wrapper.split('.').next()?.strip_prefix("mpi")? {
        "gxx" => Some("g++"),
        name @ ("gcc" | "icc" | "icx" | "icpc" | "icpx" | "ifort" | "ifx") => Some(name),
        _ => None,
    }
}
