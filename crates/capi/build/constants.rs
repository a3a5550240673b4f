//! Writes the constants as Rust.

use std::collections::BTreeMap;

use ferry_c_declarations::{Constants, Handle};

use crate::camel_case;

/// The families, their members and the values that differ by face.
pub fn integers(constants: &Constants) -> String {
    let mut families = String::new();
    let mut items = BTreeMap::new();
    for family in &constants.families {
        let mut members = String::new();
        for member in &family.members {
            members += &format!(
                "\n    Member {{ name: {:?}, values: {:?} }},",
                member.name, member.values
            );
            items.insert(member.name, format!("i32 = {}", member.values[0].unwrap_or_default()));
        }
        families += &format!(
            "pub const {}: &Family = &Family {{ error: {}, passes: {}, bits: {}, members: &[{members}] }};\n",
            family.name.to_uppercase(),
            error_class(family.error),
            family.passes.map_or("None".into(), |range| format!("Some({range})")),
            family.bits,
        );
    }
    for member in constants.values.iter().flat_map(|values| &values.members) {
        let values = member.values.map(|value| value.or(member.values[0]).unwrap_or_default());
        items.insert(member.name, format!("PerFace = PerFace({values:?})"));
    }
    let items: String =
        items.iter().map(|(name, rest)| format!("pub const {name}: {rest};\n")).collect();
    format!(
        "/// The families, by their names in the tables.\npub mod family {{\nuse super::*;\n{families}}}\n{items}"
    )
}

/// `MPI_ERR_RANK` as `ErrorClass::Rank`.
pub fn error_class(name: &str) -> String {
    format!("ErrorClass::{}", camel_case(name.trim_start_matches("MPI_ERR_")))
}

/// The kinds of handle, and the predefined ones of each.
pub fn handles(constants: &Constants) -> String {
    let kinds: String =
        constants.handles.iter().map(|handles| camel_case(handles.kind) + ", ").collect();
    let mut lists = String::new();
    for handles in &constants.handles {
        let members: String =
            handles.members.iter().map(|handle| named(handles.kind, handle)).collect();
        lists += &format!("&[{members}],\n");
    }
    format!(
        "/// What a handle names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HandleKind {{ {kinds} }}
const KINDS: usize = {};
static NAMED: [&[Named]; KINDS] = [{lists}];\n",
        constants.handles.len()
    )
}

fn named(kind: &str, handle: &Handle) -> String {
    let bits = match (kind, handle.engine_name) {
        (_, None) => "0".into(),
        ("datatype", Some(name)) => format!("TypeId::predefined(Predefined::{name}).bits()"),
        ("op", Some(name)) => format!("OpId::predefined(Operator::{name}).bits()"),
        ("info" | "errhandler", Some(name)) => format!("crate::objects::{kind}s::{name}.bits()"),
        (_, Some(name)) => format!("{}Id::{name}.bits()", camel_case(kind)),
    };
    let integers = handle.constant.values.map(|value| value.map(|value| value as i32));
    format!(
        "\n    Named {{ name: {:?}, bits: {bits}, integers: {integers:?} }},",
        handle.constant.name
    )
}
