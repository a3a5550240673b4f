//! Declares the constants and sentinels of the standard face, in lines that suit fixed and free form alike.

use std::collections::HashSet;

use ferry_c_declarations::{Constant, Kind};

use crate::{Interface, SENTINELS, blocks};

const ONLY_IN_FORTRAN: [(&str, i64); 19] = [
    ("MPI_VERSION", 5),
    ("MPI_SUBVERSION", 0),
    ("MPI_ABI_VERSION", 1),
    ("MPI_ABI_SUBVERSION", 0),
    ("MPI_INTEGER_KIND", 4),
    ("MPI_ADDRESS_KIND", 8),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_COUNT_KIND", 8),
    ("MPI_STATUS_SIZE", 8),
    ("MPI_SOURCE", 1),
    ("MPI_TAG", 2),
    ("MPI_ERROR", 3),
    ("MPI_F_STATUS_SIZE", 8),
    ("MPI_F_SOURCE", 0),
    ("MPI_F_TAG", 1),
    ("MPI_F_ERROR", 2),
    // MPI-3.0 removed these. No datatype has them, but old programs list them.
    ("MPI_COMBINER_HVECTOR_INTEGER", 1),
    ("MPI_COMBINER_HINDEXED_INTEGER", 2),
    ("MPI_COMBINER_STRUCT_INTEGER", 3),
];

const SYNONYMS: [(&str, &str); 2] =
    [("MPI_LONG_LONG_INT", "MPI_LONG_LONG"), ("MPI_C_COMPLEX", "MPI_C_FLOAT_COMPLEX")];

/// The constants that all interfaces share.
pub fn integers() -> String {
    let table = ferry_c_declarations::constants();
    let mut seen = HashSet::new();
    let mut text: String =
        ONLY_IN_FORTRAN.iter().map(|(name, value)| parameter("integer", name, value)).collect();
    let families = table.families.iter().flat_map(|family| &family.members);
    let limits = table.values.iter().filter(|values| values.c_type == "int");
    for &Constant { name, values } in families.chain(limits.flat_map(|values| &values.members)) {
        if let Some(value) = values[0].filter(|_| !name.starts_with("MPI_T_") && seen.insert(name))
        {
            // A string needs no room for a terminator.
            text += &parameter("integer", name, value - i64::from(name.starts_with("MPI_MAX_")));
        }
    }
    let offsets = table.values.iter().filter(|values| values.c_type == "MPI_Offset");
    for Constant { name, values } in offsets.flat_map(|values| &values.members) {
        text.extend(values[0].map(|value| parameter("integer(kind=MPI_OFFSET_KIND)", name, value)));
    }
    text
}

/// The handles, the sentinels and what else depends on the interface.
pub fn particular_to(interface: Interface) -> String {
    let support = if interface == Interface::F08 { ".true." } else { ".false." };
    handles(interface)
        + &parameter("logical", "MPI_SUBARRAYS_SUPPORTED", support)
        + &parameter("logical", "MPI_ASYNC_PROTECTS_NONBLOCKING", support)
        + &sentinels(interface)
}

fn handles(interface: Interface) -> String {
    let mut text = String::new();
    for handles in ferry_c_declarations::constants().handles {
        let derived = Kind::Handle(handles.kind).c_type(false);
        for Constant { name, values } in handles.members.iter().map(|handle| &handle.constant) {
            let Some(value) = values[0] else { continue };
            let synonyms = SYNONYMS.iter().filter(|(_, known)| known == name).map(|(new, _)| new);
            for name in [name].into_iter().chain(synonyms) {
                text += &match interface {
                    Interface::Classic => parameter("integer", name, value),
                    Interface::F08 => {
                        parameter(&format!("type({derived})"), name, format!("{derived}({value})"))
                    }
                };
            }
        }
    }
    text
}

fn sentinels(interface: Interface) -> String {
    let mut text = String::new();
    for ((name, classic_type, classic_shape), block) in
        SENTINELS.into_iter().zip(blocks("standard"))
    {
        let (declared, shape) = match (interface, name) {
            (Interface::F08, "MPI_STATUS_IGNORE") => ("type(MPI_Status)", ""),
            (Interface::F08, "MPI_STATUSES_IGNORE") => ("type(MPI_Status)", "(1)"),
            _ => (classic_type, classic_shape),
        };
        let block = block.symbol.trim_end_matches('_');
        text += &format!("      {declared} {name}{shape}\n      common /{block}/ {name}\n");
    }
    text
}

fn parameter(declared: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {declared} {name}\n      parameter ({name} = {value})\n")
}
