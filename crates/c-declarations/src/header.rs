//! Writes each face's `mpi.h` and `mpi-ext.h`.

use std::collections::HashSet;

use crate::{
    Constants, Direction, Function, Handles, Kind, Parameter, column, constants, functions,
};

const OPENINGS: [&str; 3] = [
    include_str!("../data/standard.h.in"),
    include_str!("../data/mpich.h.in"),
    include_str!("../data/openmpi.h.in"),
];
const VARIABLES_IN_MPICH: [&str; 3] =
    ["MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"];

/// The text of `mpi.h`.
pub fn header(face: &str) -> String {
    include_str!("../data/mpi.h.in")
        .replace("@FACE@\n", OPENINGS[column(face)])
        .replace("@CONSTANTS@\n", &definitions(&constants(), face))
        .replace("@CALLBACKS@\n", &attribute_callbacks(face))
        .replace("@FUNCTIONS@\n", &declarations(face, false))
}

/// The text of `mpi-ext.h`.
pub fn extensions_header(face: &str) -> String {
    include_str!("../data/mpi-ext.h.in").replace("@FUNCTIONS@\n", &declarations(face, true))
}

/// MPICH declares its extensions with the rest.
fn declarations(face: &str, are_extensions: bool) -> String {
    let is_wanted = |function: &&Function| {
        let is_extension = function.name.starts_with("MPIX_") && face != "mpich";
        function.is_on(face) && !function.is("refused") && is_extension == are_extensions
    };
    let declare = |function: &Function, prefix| match (function.returns, &function.parameters[..]) {
        // Older releases of MPICH have no such functions.
        (Some(kind), [only]) if face == "mpich" && is_cast_in_mpich(function) => {
            format!(
                "#define {prefix}{}({1}) (({2})({1}))\n",
                function.name,
                only.name,
                kind.c_type(false)
            )
        }
        // Nor has Open MPI's library these.
        (_, [_, _]) if face == "openmpi" && function.name.starts_with("MPI_Aint_") => {
            let sign = if function.name.ends_with("add") { '+' } else { '-' };
            format!(
                "#define {prefix}{}(a, b) ((MPI_Aint)((size_t)(a) {sign} (size_t)(b)))\n",
                function.name
            )
        }
        _ => prototypes(function, prefix),
    };
    let functions = functions();
    let with_prefix =
        |prefix| functions.iter().filter(is_wanted).map(move |it| declare(it, prefix));
    ["", "P"].into_iter().flat_map(with_prefix).collect()
}

fn is_cast_in_mpich(function: &Function) -> bool {
    function.body.starts_with("handle_") && function.is("extra") && !function.name.contains("File")
}

fn handle_definitions(handles: &Handles, face: &str) -> String {
    let c_type = Kind::Handle(handles.kind).c_type(false);
    let in_open_mpi = match handles.kind {
        "comm" => "communicator",
        "session" => "instance",
        kind => kind,
    };
    let mut text = match (face, handles.kind) {
        ("mpich", "file") => format!("\ntypedef struct ADIOI_FileD *{c_type};\n"),
        ("mpich", _) => format!("\ntypedef int {c_type};\n"),
        ("openmpi", _) => format!("\ntypedef struct ompi_{in_open_mpi}_t *{c_type};\n"),
        _ => format!("\ntypedef struct MPI_ABI_{} *{c_type};\n", &c_type["MPI_".len()..]),
    };
    for handle in &handles.members {
        let (name, Some(value)) = (handle.constant.name, handle.constant.values[column(face)])
        else {
            continue;
        };
        text += &match handle.symbol.filter(|_| face == "openmpi") {
            Some(symbol) => format!(
                "extern struct ompi_predefined_{in_open_mpi}_t {symbol};\n\
                 #define {name} (({c_type})(void *)&{symbol})\n"
            ),
            None => format!("#define {name} (({c_type}){value:#x})\n"),
        };
    }
    text
}

/// Except in Open MPI, the null ones are marks that the library recognises, and not code.
fn attribute_callbacks(face: &str) -> String {
    let mut text =
        String::from(if face == "mpich" { "MPI_Copy_function MPIR_Dup_fn;\n" } else { "" });
    for object in ["", "Comm_", "Type_", "Win_"] {
        for (what, action) in [("NULL_COPY", "copy"), ("DUP", "copy"), ("NULL_DELETE", "delete")] {
            let name = format!("MPI_{}{what}_FN", object.to_uppercase());
            let c_type = match object {
                "" => format!("MPI_{}{}_function", action[..1].to_uppercase(), &action[1..]),
                _ => format!("MPI_{object}{action}_attr_function"),
            };
            text += &match (face, what) {
                ("openmpi", _) => {
                    format!("{c_type} OMPI_C_{name};\n#define {name} OMPI_C_{name}\n")
                }
                ("mpich", "DUP") => format!("#define {name} (({c_type} *)MPIR_Dup_fn)\n"),
                _ => format!("#define {name} (({c_type} *){})\n", u8::from(what == "DUP")),
            };
        }
    }
    text
}

fn definitions(constants: &Constants, face: &str) -> String {
    let mut text: String =
        constants.handles.iter().map(|it| handle_definitions(it, face)).collect();
    let mut seen = HashSet::new();
    for family in &constants.families {
        let members = family.members.iter().filter(|member| seen.insert(member.name));
        let members =
            members.filter_map(|member| Some((member.name, member.values[column(face)]?)));
        text += &match Kind::Family(family.name).c_type(false).as_str() {
            "int" => format!(
                "\n{}",
                members.map(|(name, value)| define(name, "int", value)).collect::<String>()
            ),
            c_type => {
                let list: Vec<_> =
                    members.map(|(name, value)| format!("    {name} = {value}")).collect();
                match list.join(",\n") {
                    list if list.is_empty() => format!("\ntypedef int {c_type};\n"),
                    list => format!("\ntypedef enum {c_type} {{\n{list}\n}} {c_type};\n"),
                }
            }
        };
    }
    text += "\n";
    for values in &constants.values {
        for member in &values.members {
            let (name, c_type) = (member.name, values.c_type);
            match member.values[column(face)] {
                _ if face == "mpich" && VARIABLES_IN_MPICH.contains(&name) => {
                    text += &format!("extern {c_type} const {name};\n")
                }
                value => text.extend(value.map(|value| define(name, c_type, value))),
            }
        }
    }
    text
}

fn define(name: &str, c_type: &str, value: i64) -> String {
    match c_type {
        "int" if value >= 0 => format!("#define {name} {value}\n"),
        "int" => format!("#define {name} ({value})\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    }
}

fn prototypes(function: &Function, prefix: &str) -> String {
    let returns = function.returns.map_or("int".into(), |kind| kind.c_type(false));
    let prototype = |(name, wide): (String, bool)| {
        let present = function.parameters.iter().filter(|parameter| wide || !parameter.wide_only);
        let mut list: Vec<_> = present.map(|parameter| declaration(parameter, wide)).collect();
        list.extend(function.variadic.then(|| "...".into()));
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        format!("{returns} {prefix}{name}({list});\n")
    };
    function.forms().into_iter().map(prototype).collect()
}

fn declaration(parameter: &Parameter, wide: bool) -> String {
    let written = parameter.direction != Direction::In;
    let (stars, brackets) = match parameter.kind {
        Kind::Range => ("", "[][3]"),
        Kind::String | Kind::Strings if parameter.length.is_some() && !written => ("*", "[]"),
        Kind::Strings if written => ("**", ""),
        Kind::Buffer | Kind::Pointer | Kind::Attribute | Kind::Callback(_) => ("*", ""),
        Kind::String | Kind::Strings | Kind::Status | Kind::FortranStatus | Kind::F08Status => {
            ("*", "")
        }
        _ if parameter.length.is_some() => ("", "[]"),
        _ if written => ("*", ""),
        _ => ("", ""),
    };
    let qualifier = if parameter.constant { "const " } else { "" };
    format!("{qualifier}{} {stars}{}{brackets}", parameter.kind.c_type(wide), parameter.name)
        .replace("* *", "**")
}
