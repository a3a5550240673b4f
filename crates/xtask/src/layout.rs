//! The installed tree, one line for each file.

use Content::{Built, Editable, Embedded, FortranLibrary, FortranModule, Generated, Link, Manual};

use crate::fortran::Library;

/// Where an installed file comes from.
pub enum Content {
    /// The file of this name that Cargo built.
    Built(&'static str),
    /// A face's Fortran library.
    FortranLibrary(Library),
    /// The Fortran module of this name, if there is a compiler.
    FortranModule(&'static str),
    /// These bytes.
    Embedded(&'static [u8]),
    /// A symbolic link to this neighbour.
    Link(&'static str),
    /// The result of this function.
    Generated(fn() -> String),
    /// A manual page made from what a program in `bin/` prints when given `help`.
    Manual { program: &'static str, help: &'static str, about: &'static str },
    /// This text, unless the file exists: it is the administrator's.
    Editable(&'static str),
}

const LOADER_HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libferry_audit.so"));
const COMPLETION: &[u8] = include_bytes!("../../../etc/completion.bash");
const MODULE_FILE: &[u8] = include_bytes!("../../../etc/modulefile.tcl");

pub const TREE: &[(&str, Content)] = &[
    ("bin/mpiexec", Built("mpiexec")),
    ("bin/mpirun", Link("mpiexec")),
    ("bin/mpicc", Built("mpicc")),
    ("bin/mpicxx", Link("mpicc")),
    ("bin/mpic++", Link("mpicc")),
    ("bin/mpifort", Link("mpicc")),
    ("bin/mpif90", Link("mpicc")),
    ("bin/mpif77", Link("mpicc")),
    ("bin/ferry_info", Built("ferry_info")),
    ("bin/ompi_info", Link("ferry_info")),
    ("bin/ferry_top", Built("ferry_top")),
    ("etc/ferry-mca-params.conf", Editable(include_str!("../../../etc/ferry-mca-params.conf"))),
    ("include/mpi.h", Generated(ferry_c_declarations::header)),
    ("include/mpif.h", Generated(ferry_fortran_declarations::include_file)),
    ("include/mpi.mod", FortranModule("mpi")),
    ("include/mpi_f08.mod", FortranModule("mpi_f08")),
    ("lib/libmpi_abi.so.1", Built("libmpi_abi.so")),
    ("lib/libmpi_abi.so", Link("libmpi_abi.so.1")),
    ("lib/libmpifort_ferry.so.1", fortran("standard", "libmpifort_ferry.so.1", "libmpi_abi.so")),
    ("lib/libmpifort_ferry.so", Link("libmpifort_ferry.so.1")),
    ("lib/ferry/libferry_audit.so", Embedded(LOADER_HOOK)),
    ("lib/ferry/mpich/libmpi.so.12", Built("libferry_mpich.so")),
    ("lib/ferry/mpich/libmpich.so.12", Link("libmpi.so.12")),
    ("lib/ferry/mpich/libmpicxx.so.12", Link("libmpi.so.12")),
    ("lib/ferry/mpich/libmpichcxx.so.12", Link("libmpi.so.12")),
    ("lib/ferry/mpich/libmpifort.so.12", fortran("mpich", "libmpifort.so.12", "libferry_mpich.so")),
    ("lib/ferry/mpich/libmpi.so.0", Link("libmpi.so.12")),
    ("lib/ferry/mpich/libmpifort.so.0", Link("libmpifort.so.12")),
    ("lib/ferry/mpich/libmpichfort.so.12", Link("libmpifort.so.12")),
    ("lib/ferry/openmpi/libmpi.so.40", Built("libferry_openmpi.so")),
    ("lib/ferry/openmpi/libmpi_cxx.so.40", Link("libmpi.so.40")),
    (
        "lib/ferry/openmpi/libmpi_mpifh.so.40",
        fortran("openmpi", "libmpi_mpifh.so.40", "libferry_openmpi.so"),
    ),
    ("lib/ferry/openmpi/libmpi_usempi_ignore_tkr.so.40", Link("libmpi_mpifh.so.40")),
    ("lib/ferry/openmpi/libmpi_usempif08.so.40", Link("libmpi_mpifh.so.40")),
    ("lib/ferry/openmpi/runtime/libopen-pal.so.40", Link("../libmpi.so.40")),
    ("lib/ferry/openmpi/runtime/libopen-rte.so.40", Link("../libmpi.so.40")),
    ("lib/pkgconfig/ferry-mpi.pc", Generated(|| pkg_config("-lmpi_abi"))),
    ("lib/pkgconfig/ferry-mpi-fort.pc", Generated(|| pkg_config("-lmpifort_ferry -lmpi_abi"))),
    ("lib/pkgconfig/mpi-fort.pc", Link("ferry-mpi-fort.pc")),
    ("lib/pkgconfig/mpi.pc", Link("ferry-mpi.pc")),
    ("lib/pkgconfig/mpi-c.pc", Link("ferry-mpi.pc")),
    ("lib/pkgconfig/mpi-cxx.pc", Link("ferry-mpi.pc")),
    ("share/bash-completion/completions/mpiexec", Embedded(COMPLETION)),
    ("share/bash-completion/completions/mpirun", Link("mpiexec")),
    ("share/bash-completion/completions/mpicc", Link("mpiexec")),
    ("share/bash-completion/completions/mpicxx", Link("mpiexec")),
    ("share/bash-completion/completions/mpifort", Link("mpiexec")),
    ("share/bash-completion/completions/ferry_info", Link("mpiexec")),
    ("share/bash-completion/completions/ferry_top", Link("mpiexec")),
    (concat!("share/modulefiles/ferry-mpi/", env!("CARGO_PKG_VERSION")), Embedded(MODULE_FILE)),
    (
        "share/man/man1/mpiexec.1",
        Manual { program: "mpiexec", help: "--help all", about: "start an MPI job" },
    ),
    ("share/man/man1/mpirun.1", Link("mpiexec.1")),
    (
        "share/man/man1/mpicc.1",
        Manual { program: "mpicc", help: "--showme:help", about: "compile an MPI program" },
    ),
    ("share/man/man1/mpicxx.1", Link("mpicc.1")),
    ("share/man/man1/mpic++.1", Link("mpicc.1")),
    ("share/man/man1/mpifort.1", Link("mpicc.1")),
    ("share/man/man1/mpif90.1", Link("mpicc.1")),
    ("share/man/man1/mpif77.1", Link("mpicc.1")),
    (
        "share/man/man1/ferry_info.1",
        Manual { program: "ferry_info", help: "--help", about: "show parameters" },
    ),
    ("share/man/man1/ompi_info.1", Link("ferry_info.1")),
    (
        "share/man/man1/ferry_top.1",
        Manual { program: "ferry_top", help: "--help", about: "show what a job's ranks are doing" },
    ),
];

const fn fortran(face: &'static str, soname: &'static str, c_library: &'static str) -> Content {
    FortranLibrary(Library { face, soname, c_library })
}

fn pkg_config(libraries: &str) -> String {
    include_str!("../../../etc/ferry-mpi.pc.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@LIBRARIES@", libraries)
}
