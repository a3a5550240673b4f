//! Writes what tells the faces apart: their common blocks and a few constants.

use ferry_c_declarations::{Constants, FACES, Kind};
use ferry_fortran_declarations::{Block, SENTINELS, blocks, f08_variables};

/// The kinds of handle, and a `Face` for each face.
pub fn descriptions() -> String {
    let table = ferry_c_declarations::constants();
    let faces = FACES.iter().enumerate().map(|(column, face)| description(&table, column, face));
    handle_kinds(&table) + &faces.collect::<String>()
}

/// `Datatype` for `datatype`.
pub fn kind_name(kind: &'static str) -> String {
    Kind::Handle(kind).c_type(false)["MPI_".len()..].into()
}

fn handle_kinds(table: &Constants) -> String {
    let names: Vec<_> = table.handles.iter().map(|handles| kind_name(handles.kind)).collect();
    let conversions: String = names
        .iter()
        .map(|name| name.replace("Datatype", "Type"))
        .map(|name| format!("(c::PMPI_{name}_f2c, c::PMPI_{name}_c2f), "))
        .collect();
    format!(
        "/// A kind of handle.\n#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)] pub enum Kind {{ {} }}
/// The C library's conversions, by kind.\npub static CONVERSIONS: [Conversions; {}] = [{conversions}];\n",
        names.join(", "),
        names.len()
    )
}

fn description(table: &Constants, column: usize, face: &str) -> String {
    let (blocks, variables) = (blocks(face), f08_variables(face));
    let statics: String = blocks.iter().chain(&variables).map(definition).collect();
    let in_f08 = if variables.is_empty() { &blocks } else { &variables };
    let in_c = |name: &str| {
        let values = table.values.iter().flat_map(|values| &values.members);
        let mut all = values.chain(table.families.iter().flat_map(|family| &family.members));
        all.find(|constant| constant.name == name).and_then(|it| it.values[column]).unwrap_or(0)
    };
    let sentinels: String = SENTINELS
        .iter()
        .map(|(name, ..)| {
            let (field, fortran) = (name["MPI_".len()..].to_lowercase(), address(&blocks, name));
            let (f08, c) = (address(in_f08, name), in_c(name));
            format!("{field}: Sentinel {{ classic: {fortran}, f08: {f08}, c: {c} }},\n")
        })
        .collect();
    let keys = table.families.iter().filter(|family| family.name == "keyval");
    let keys = keys.flat_map(|family| &family.members[1..]).map(|key| in_c(key.name));
    format!(
        "{statics}#[unsafe(no_mangle)] static ferry_face_{face}: Face = Face {{
flavor: Flavor::{}, predefined_keys: &{:?}, window_base_key: {}, window_size_key: {},
cartesian: {}, graph: {},\n{sentinels}}};\n",
        ["Standard", "Mpich", "OpenMpi"][column],
        keys.collect::<Vec<_>>(),
        in_c("MPI_WIN_BASE"),
        in_c("MPI_WIN_SIZE"),
        in_c("MPI_CART"),
        in_c("MPI_GRAPH"),
    )
}

/// A program may hold a copy of a block, so the size must be exact, and the linker wants gfortran's alignment.
fn definition(Block { symbol, members }: &Block) -> String {
    let size: usize = members.iter().map(|(_, size)| size).sum();
    format!(
        "std::arch::global_asm!(\".pushsection .bss\", \".globl {symbol}\", \".type {symbol}, %object\", \
         \".size {symbol}, {size}\", \".balign 64\", \"{symbol}: .zero {size}\", \".popsection\");
unsafe extern \"C\" {{ static mut {symbol}: [u8; {size}]; }}\n"
    )
}

fn address(blocks: &[Block], name: &str) -> String {
    let found = blocks.iter().find_map(|Block { symbol, members }| {
        let index = members.iter().position(|&(member, _)| member == name)?;
        let offset: usize = members[..index].iter().map(|(_, size)| size).sum();
        Some(format!("(&raw const {symbol}).cast::<u8>().wrapping_add({offset})"))
    });
    found.unwrap_or("std::ptr::null()".into())
}
