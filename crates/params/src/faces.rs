//! Where an installed tree keeps each binary interface, and the names by which programs ask for it.

/// One binary interface.
#[derive(Debug, PartialEq)]
pub struct InstalledFace {
    /// As `mpicc --abi` takes it.
    pub name: &'static str,
    /// In a sentence.
    pub title: &'static str,
    /// The folder of its libraries, under the prefix.
    pub folder: &'static str,
    /// The folder with its `bin`, `include` and `lib`, under the prefix.
    pub home: &'static str,
    sonames: &'static str,
    /// What a Fortran program links, in order. A C program links only the last. No other MPI has these
    /// names, so a user's `-L` cannot lead the linker astray.
    libraries: &'static [&'static str],
}

/// In the order in which the loader is to search them.
pub static FACES: [InstalledFace; 3] = [
    InstalledFace {
        name: "mpich",
        title: "MPICH's ABI",
        folder: "lib/ferry/mpich",
        home: "lib/ferry/mpich",
        sonames: "libmpi.so.12 libmpich.so.12 libmpifort.so.12 libmpichfort.so.12 libmpi.so.0 libmpifort.so.0",
        libraries: &["ferry_modules", "ferry_mpich_fortran", "ferry_mpich"],
    },
    InstalledFace {
        name: "openmpi",
        title: "Open MPI's ABI",
        folder: "lib/ferry/openmpi",
        home: "lib/ferry/openmpi",
        sonames: "libmpi.so.40 libmpi_mpifh.so.40 libmpi_usempif08.so.40",
        libraries: &[
            "ferry_modules",
            "ferry_openmpi_f08",
            "ferry_openmpi_fortran",
            "ferry_openmpi",
        ],
    },
    InstalledFace {
        name: "standard",
        title: "the standard ABI",
        folder: "lib",
        home: "",
        sonames: "libmpi_abi.so.1 libmpifort_ferry.so.1",
        libraries: &["mpifort_ferry", "mpi_abi"],
    },
];

impl InstalledFace {
    /// The face of this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        FACES.iter().find(|face| face.name.eq_ignore_ascii_case(name))
    }

    /// What a program links, in order.
    pub fn libraries(&self, is_fortran: bool) -> &'static [&'static str] {
        &self.libraries[if is_fortran { 0 } else { self.libraries.len() - 1 }..]
    }

    /// The face that a binary was built for, if it needs the library `soname`.
    pub fn of_soname(soname: &[u8]) -> Option<&'static Self> {
        FACES.iter().find(|face| face.sonames.split(' ').any(|name| name.as_bytes() == soname))
    }
}
