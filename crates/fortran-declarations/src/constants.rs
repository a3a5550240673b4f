//! Declares a face's constants and sentinels, in lines that suit fixed and free form alike.

use std::collections::HashSet;

use ferry_c_declarations::{Constant, Kind, column};

use crate::{Interface, SENTINELS, blocks, f08_variables};

/// A name, and its value on each face. The versions are those of the C headers.
const ONLY_IN_FORTRAN: [(&str, [i64; 3]); 10] = [
    ("MPI_VERSION", [5, 4, 3]),
    ("MPI_SUBVERSION", [0, 0, 1]),
    ("MPI_INTEGER_KIND", [4; 3]),
    ("MPI_ADDRESS_KIND", [8; 3]),
    ("MPI_OFFSET_KIND", [8; 3]),
    ("MPI_COUNT_KIND", [8; 3]),
    ("MPI_STATUS_SIZE", [8, 5, 6]),
    ("MPI_SOURCE", [1, 3, 1]),
    ("MPI_TAG", [2, 4, 2]),
    ("MPI_ERROR", [3, 5, 3]),
];

const SYNONYMS: [(&str, &str); 2] =
    [("MPI_LONG_LONG_INT", "MPI_LONG_LONG"), ("MPI_C_COMPLEX", "MPI_C_FLOAT_COMPLEX")];

/// The constants that all interfaces share.
pub fn integers(face: &str) -> String {
    let (table, column) = (ferry_c_declarations::constants(), column(face));
    let mut seen = HashSet::new();
    let own = ONLY_IN_FORTRAN.iter().map(|&(name, values)| (name, values[column]));
    let abi = [("MPI_ABI_VERSION", 1), ("MPI_ABI_SUBVERSION", 0)].into_iter();
    let own = own.chain(abi.filter(|_| face == "standard"));
    let mut text: String = own.map(|(name, value)| parameter("integer", name, value)).collect();
    let families = table.families.iter().flat_map(|it| it.members.iter().map(|one| (it.name, one)));
    let limits = table.values.iter().filter(|values| values.c_type == "int");
    let limits = limits.flat_map(|values| &values.members).map(|one| ("", one));
    for (family, &Constant { name, values }) in families.chain(limits) {
        let Some(value) =
            values[column].filter(|_| !name.starts_with("MPI_T_") && seen.insert(name))
        else {
            continue;
        };
        // MPICH's predefined keys are one higher than in C, and a string needs no room for a terminator.
        let is_key = face == "mpich" && family == "keyval" && name != "MPI_KEYVAL_INVALID";
        let value = value + i64::from(is_key) - i64::from(name.starts_with("MPI_MAX_"));
        text += &parameter("integer", name, value);
    }
    let offsets = table.values.iter().filter(|values| values.c_type == "MPI_Offset");
    for Constant { name, values } in offsets.flat_map(|values| &values.members) {
        text.extend(values[column].map(|it| parameter("integer(kind=MPI_OFFSET_KIND)", name, it)));
    }
    text
}

/// The handles, the sentinels and what else depends on the interface.
pub fn particular_to(face: &str, interface: Interface) -> String {
    let support = if interface == Interface::F08 { ".true." } else { ".false." };
    let declare = |(name, derived, value): (&str, String, i32)| match interface {
        Interface::Classic => parameter("integer", name, value),
        _ => parameter(&format!("type({derived})"), name, format!("{derived}({value})")),
    };
    handles(face).into_iter().map(declare).collect::<String>()
        + &parameter("logical", "MPI_SUBARRAYS_SUPPORTED", support)
        + &parameter("logical", "MPI_ASYNC_PROTECTS_NONBLOCKING", support)
        + &sentinels(face, interface)
}

/// The name, the derived type and the value of each predefined handle.
pub fn handles(face: &str) -> Vec<(&'static str, String, i32)> {
    let mut all = Vec::new();
    for handles in ferry_c_declarations::constants().handles {
        let derived = Kind::Handle(handles.kind).c_type(false);
        for Constant { name, values } in handles.members.iter().map(|handle| &handle.constant) {
            let Some(value) = values[column(face)] else { continue };
            let synonyms = SYNONYMS.iter().filter(|(_, known)| known == name).map(|(new, _)| new);
            all.extend(
                [name].into_iter().chain(synonyms).map(|&it| (it, derived.clone(), value as i32)),
            );
        }
    }
    all
}

fn sentinels(face: &str, interface: Interface) -> String {
    let variables = f08_variables(face);
    let are_variables = interface.is_f08() && !variables.is_empty();
    let mut text = String::new();
    for block in if are_variables { variables } else { blocks(face) } {
        // The library takes a program that has this sentinel for one of a later MPI_VERSION.
        let members = block.members.iter().map(|&(name, _)| name);
        let members = members.filter(|&name| face == "standard" || name != "MPI_BUFFER_AUTOMATIC");
        for (name, declared, shape) in
            members.flat_map(|name| SENTINELS.into_iter().find(|it| it.0 == name))
        {
            let (declared, shape) = match name {
                "MPI_STATUS_IGNORE" if interface.is_f08() => ("type(MPI_Status)", ""),
                "MPI_STATUSES_IGNORE" if interface.is_f08() => ("type(MPI_Status)", "(1)"),
                _ => (declared, shape),
            };
            text += &format!("      {declared} {name}{shape}\n");
            text += &match are_variables {
                true => format!("      bind(C, name='{}') {name}\n", block.symbol),
                false => format!("      common /{}/ {name}\n", block.symbol.trim_end_matches('_')),
            };
        }
    }
    text
}

fn parameter(declared: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {declared} {name}\n      parameter ({name} = {value})\n")
}
