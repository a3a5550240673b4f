//! Writes `mpi.h`.

use std::collections::HashSet;

use crate::{Constants, Direction, Function, Kind, Parameter, constants, functions};

const ONLY_IN_FORTRAN: [&str; 2] = ["MPI_LB", "MPI_UB"];

/// The text of `mpi.h`: the standard ABI, plus `MPI_Fint` and the conversions to and from Fortran.
pub fn header() -> String {
    let functions = functions();
    let declarations: String = ["", "P"]
        .iter()
        .flat_map(|prefix| {
            functions.iter().filter(|f| f.is_on("standard")).map(|f| prototypes(f, prefix))
        })
        .collect();
    include_str!("../data/mpi.h.in")
        .replace("@CONSTANTS@\n", &definitions(&constants()))
        .replace("@FUNCTIONS@\n", &declarations)
}

fn definitions(constants: &Constants) -> String {
    let mut text = String::new();
    for handles in &constants.handles {
        let c_type = Kind::Handle(handles.kind).c_type(false);
        text += &format!("\ntypedef struct MPI_ABI_{} *{c_type};\n", &c_type["MPI_".len()..]);
        for handle in
            handles.members.iter().filter(|it| !ONLY_IN_FORTRAN.contains(&it.constant.name))
        {
            if let Some(value) = handle.constant.values[0] {
                text += &format!("#define {} (({c_type}){value:#x})\n", handle.constant.name);
            }
        }
    }
    let mut seen = HashSet::new();
    for family in &constants.families {
        let members = family.members.iter().filter(|member| seen.insert(member.name));
        let members = members.filter_map(|member| Some((member.name, member.values[0]?)));
        text += &match Kind::Family(family.name).c_type(false).as_str() {
            "int" => format!(
                "\n{}",
                members.map(|(name, value)| define(name, "int", value)).collect::<String>()
            ),
            c_type => {
                let list: Vec<_> =
                    members.map(|(name, value)| format!("    {name} = {value}")).collect();
                format!("\ntypedef enum {c_type} {{\n{}\n}} {c_type};\n", list.join(",\n"))
            }
        };
    }
    text += "\n";
    for values in &constants.values {
        for member in &values.members {
            text.extend(member.values[0].map(|value| define(member.name, values.c_type, value)));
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
