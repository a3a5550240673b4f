//! The variables that MPI recognises by their address, and the common blocks that hold them.

/// Each sentinel's name, classic type and shape.
pub const SENTINELS: [(&str, &str, &str); 10] = [
    ("MPI_BOTTOM", "integer", ""),
    ("MPI_IN_PLACE", "integer", ""),
    ("MPI_BUFFER_AUTOMATIC", "integer", ""),
    ("MPI_STATUS_IGNORE", "integer", "(MPI_STATUS_SIZE)"),
    ("MPI_STATUSES_IGNORE", "integer", "(MPI_STATUS_SIZE, 1)"),
    ("MPI_ERRCODES_IGNORE", "integer", "(1)"),
    ("MPI_UNWEIGHTED", "integer", "(1)"),
    ("MPI_WEIGHTS_EMPTY", "integer", "(1)"),
    ("MPI_ARGV_NULL", "character", "(1)"),
    ("MPI_ARGVS_NULL", "character", "(1, 1)"),
];

/// A common block.
pub struct Block {
    /// Its name for the linker.
    pub symbol: String,
    /// Its sentinels in order, each with its size in bytes.
    pub members: Vec<(&'static str, usize)>,
}

/// The common blocks of `face`.
pub fn blocks(face: &str) -> Vec<Block> {
    let apart = |prefix: &str, name: &'static str, status_size| Block {
        symbol: format!("{prefix}{}_", name["MPI_".len()..].to_lowercase()),
        members: vec![(name, size_of_sentinel(name, status_size))],
    };
    let names = SENTINELS.iter().map(|&(name, ..)| name);
    match face {
        "mpich" => MPICH_BLOCKS
            .iter()
            .map(|&(symbol, names)| Block {
                symbol: symbol.into(),
                members: names.iter().map(|&name| (name, size_of_sentinel(name, 20))).collect(),
            })
            .collect(),
        "openmpi" => names
            .filter(|&name| name != "MPI_BUFFER_AUTOMATIC")
            .map(|name| apart("mpi_fortran_", name, 24))
            .collect(),
        _ => names.map(|name| apart("ferry_common_", name, 32)).collect(),
    }
}

/// The sentinels of `mpi_f08` on `face`, if they are not those of its common blocks. Each is a block of its own.
pub fn f08_variables(face: &str) -> Vec<Block> {
    let variable = |&(name, ..): &(&'static str, &str, &str)| Block {
        symbol: match name {
            "MPI_BOTTOM" | "MPI_IN_PLACE" => format!("MPIR_F08_{name}"),
            "MPI_STATUS_IGNORE" | "MPI_STATUSES_IGNORE" => format!("MPIR_F08_{name}_OBJ"),
            _ => format!("__mpi_f08_link_constants_MOD_{}", name.to_lowercase()),
        },
        members: vec![(name, size_of_sentinel(name, 20))],
    };
    SENTINELS.iter().filter(|_| face == "mpich").map(variable).collect()
}

const MPICH_BLOCKS: [(&str, &[&str]); 6] = [
    ("mpipriv1_", &["MPI_BOTTOM", "MPI_IN_PLACE", "MPI_STATUS_IGNORE"]),
    ("mpipriv2_", &["MPI_STATUSES_IGNORE", "MPI_ERRCODES_IGNORE"]),
    ("mpiprivc_", &["MPI_ARGVS_NULL", "MPI_ARGV_NULL"]),
    ("mpifcmb5_", &["MPI_UNWEIGHTED"]),
    ("mpifcmb9_", &["MPI_WEIGHTS_EMPTY"]),
    ("mpifcmba_", &["MPI_BUFFER_AUTOMATIC"]),
];

fn size_of_sentinel(name: &str, status_size: usize) -> usize {
    match name {
        "MPI_STATUS_IGNORE" | "MPI_STATUSES_IGNORE" => status_size,
        "MPI_ARGV_NULL" | "MPI_ARGVS_NULL" => 1,
        _ => 4,
    }
}
