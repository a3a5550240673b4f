//! Fills the templates under `data/`.

use ferry_c_declarations::Kind;

use crate::interfaces::interfaces;
use crate::{Interface, constants};

/// The text of `mpif.h`.
pub fn include_file() -> String {
    let declarations = constants::integers() + &constants::particular_to(Interface::Classic);
    include_str!("../data/mpif.h.in")
        .replace("@CONSTANTS@\n", &declarations)
        .replace("@CALLBACKS@\n", CLASSIC_CALLBACKS)
}

/// The name and source of each module, in the order of compilation.
pub fn module_sources() -> [(&'static str, String); 3] {
    let module = |template: &str, interface| {
        template
            .replace("@CONSTANTS@\n", &constants::particular_to(interface))
            .replace("@CALLBACKS@\n", CLASSIC_CALLBACKS)
            .replace("@INTERFACES@\n", &interfaces(interface))
    };
    [
        ("ferry_mpi_types", types_module()),
        ("mpi", module(include_str!("../data/mpi.f90.in"), Interface::Classic)),
        ("mpi_f08", module(include_str!("../data/mpi_f08.f90.in"), Interface::F08)),
    ]
}

const CLASSIC_CALLBACKS: &str = "      external MPI_NULL_COPY_FN, MPI_DUP_FN, MPI_NULL_DELETE_FN
      external MPI_COMM_NULL_COPY_FN, MPI_COMM_DUP_FN
      external MPI_TYPE_NULL_COPY_FN, MPI_TYPE_DUP_FN
      external MPI_WIN_NULL_COPY_FN, MPI_WIN_DUP_FN
      external MPI_COMM_NULL_DELETE_FN, MPI_TYPE_NULL_DELETE_FN
      external MPI_WIN_NULL_DELETE_FN, MPI_CONVERSION_FN_NULL
";

/// A line that holds `@HANDLE@` is repeated for each type of handle. `;` joins statements.
fn types_module() -> String {
    let handles = ferry_c_declarations::constants().handles;
    let mut text = String::new();
    for line in include_str!("../data/ferry_mpi_types.f90.in").split_inclusive('\n') {
        if line.contains("@HANDLE@") {
            let types = handles.iter().map(|handles| Kind::Handle(handles.kind).c_type(false));
            text.extend(types.map(|name| line.replace("@HANDLE@", &name).replace("; ", "\n")));
        } else {
            text += line;
        }
    }
    text.replace("@CONSTANTS@\n", &constants::integers())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_include_file_suits_fixed_form() {
        for line in super::include_file().lines() {
            assert!(
                line.len() <= 72 && (line.starts_with('!') || line.starts_with("      ")),
                "{line}"
            );
        }
    }
}
