//! Fills the templates under `data/`.

use ferry_c_declarations::Kind;

use crate::interfaces::interfaces;
use crate::{Interface, constants};

/// Who is to compile the modules.
#[derive(Clone, Copy, PartialEq)]
pub enum Compiler {
    /// The library knows its array descriptors.
    Gfortran,
    /// Any other.
    Other,
}

/// The types that `MPI_Sizeof` takes: a name, and the declaration. Only gfortran is sure to have the last two.
const SIZED: [(&str, &str); 12] = [
    ("character", "character(len=*)"),
    ("logical", "logical"),
    ("int8", "integer(1)"),
    ("int16", "integer(2)"),
    ("int32", "integer(4)"),
    ("int64", "integer(8)"),
    ("real32", "real(4)"),
    ("real64", "real(8)"),
    ("complex32", "complex(4)"),
    ("complex64", "complex(8)"),
    ("real128", "real(16)"),
    ("complex128", "complex(16)"),
];

/// The text of `mpif.h`.
pub fn include_file(face: &str) -> String {
    let declarations =
        constants::integers(face) + &constants::particular_to(face, Interface::Classic);
    include_str!("../data/mpif.h.in")
        .replace("@FACE@", face)
        .replace("@CONSTANTS@\n", &declarations)
        .replace("@CALLBACKS@\n", CLASSIC_CALLBACKS)
}

/// The name and source of each module, in the order of compilation.
pub fn module_sources(face: &str, compiler: Compiler) -> [(&'static str, String); 3] {
    let module = |template: &str, interface| {
        template
            .replace("@CONSTANTS@\n", &constants::particular_to(face, interface))
            .replace("@CALLBACKS@\n", CLASSIC_CALLBACKS)
            .replace("@INTERFACES@\n", &interfaces(face, interface))
    };
    let f08 = match compiler {
        Compiler::Gfortran => Interface::all_on(face)[1],
        Compiler::Other => Interface::F08Plain,
    };
    [
        ("ferry_mpi_types", types_module(face, compiler)),
        ("mpi", module(include_str!("../data/mpi.f90.in"), Interface::Classic)),
        ("mpi_f08", module(include_str!("../data/mpi_f08.f90.in"), f08)),
    ]
}

const CLASSIC_CALLBACKS: &str = "      external MPI_NULL_COPY_FN, MPI_DUP_FN, MPI_NULL_DELETE_FN
      external MPI_COMM_NULL_COPY_FN, MPI_COMM_DUP_FN
      external MPI_TYPE_NULL_COPY_FN, MPI_TYPE_DUP_FN
      external MPI_WIN_NULL_COPY_FN, MPI_WIN_DUP_FN
      external MPI_COMM_NULL_DELETE_FN, MPI_TYPE_NULL_DELETE_FN
      external MPI_WIN_NULL_DELETE_FN, MPI_CONVERSION_FN_NULL
";

/// The name of each specific `MPI_Sizeof`, and the declaration of its argument.
fn sizeof_forms(compiler: Compiler) -> Vec<(String, String)> {
    // Flang 19 cannot compile a procedure that takes any rank.
    let of_rank =
        |rank| if rank == 0 { String::new() } else { format!("({})", vec![":"; rank].join(", ")) };
    let (types, shapes) = match compiler {
        Compiler::Gfortran => (&SIZED[..], vec!["(..)".into()]),
        Compiler::Other => (&SIZED[..SIZED.len() - 2], (0..=7).map(of_rank).collect()),
    };
    let forms = types.iter().flat_map(|(name, declared)| {
        let form = move |(rank, shape)| {
            (format!("{name}_{rank}"), format!("{declared}, intent(in) :: x{shape}"))
        };
        shapes.iter().enumerate().map(form)
    });
    forms.collect()
}

/// A line that holds `@HANDLE@` is repeated for each type of handle, and one with `@SIZED@` for each of [`SIZED`].
/// `;` joins statements. Lines that begin with `@OWN@` or `@LIBRARY@` are kept if that has the code for `MPI_Sizeof`.
fn types_module(face: &str, compiler: Compiler) -> String {
    let handles = ferry_c_declarations::constants().handles;
    let sized = sizeof_forms(compiler);
    let (kept, dropped) = match (face, compiler) {
        ("standard", Compiler::Gfortran) => ("@LIBRARY@", "@OWN@"),
        _ => ("@OWN@", "@LIBRARY@"),
    };
    let mut text = String::new();
    let lines = include_str!("../data/ferry_mpi_types.f90.in").split_inclusive('\n');
    for line in lines.filter(|line| !line.starts_with(dropped)) {
        let line = line.trim_start_matches(kept).replace("; ", "\n");
        if line.contains("@HANDLE@") {
            let types = handles.iter().map(|handles| Kind::Handle(handles.kind).c_type(false));
            text.extend(types.map(|name| line.replace("@HANDLE@", &name)));
        } else if line.contains("@SIZED@") {
            text.extend(
                sized.iter().map(|(name, it)| line.replace("@SIZED@", name).replace("@TYPE@", it)),
            );
        } else {
            text += &line;
        }
    }
    let status = match face {
        "mpich" => "count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR",
        _ => "MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal(MPI_STATUS_SIZE - 3)",
    };
    text.replace("@CONSTANTS@\n", &constants::integers(face)).replace("@STATUS@", status)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_include_file_suits_fixed_form() {
        for line in ferry_c_declarations::FACES.map(super::include_file).concat().lines() {
            assert!(
                line.len() <= 72 && (line.starts_with('!') || line.starts_with("      ")),
                "{line}"
            );
        }
    }
}
