//! Turns the tables into this crate's entry points, imports and descriptions of the faces.

mod entries;
mod faces;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

use ferry_c_declarations::{FACES, Function, Kind};
use ferry_fortran_declarations::{Interface, procedures};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    // Of the procedures that share an entry point, the last is kept. Only the standard face's are `BIND(C)`.
    let all = (FACES.iter().rev())
        .flat_map(|face| Interface::all_on(face).iter().flat_map(|&it| procedures(face, it)));
    let generated = all.filter(|procedure| !entries::is_written_by_hand(procedure));
    let by_name: BTreeMap<_, _> = generated.map(|it| (it.entry_name(), it)).collect();

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let entries = by_name.values().map(|it| entries::entry(it) + &entries::bound_to_c(it));
    fs::write(out.join("entries.rs"), entries.collect::<String>())?;
    fs::write(
        out.join("c.rs"),
        ferry_c_declarations::functions().iter().map(imports).collect::<String>(),
    )?;
    fs::write(out.join("faces.rs"), faces::descriptions())
}

/// A word can stand for an argument of any C type that MPI uses.
fn imports(function: &Function) -> String {
    let import = |(name, wide): (String, bool)| {
        let present = function.parameters.iter().filter(|parameter| wide || !parameter.wide_only);
        let list: String = present.map(|parameter| format!("{}: Word, ", parameter.name)).collect();
        format!("unsafe extern \"C\" {{ pub fn P{name}({list}) -> {}; }}\n", result_type(function))
    };
    function.forms().into_iter().map(import).collect()
}

fn result_type(function: &Function) -> &'static str {
    match function.returns {
        Some(Kind::Double) => "f64",
        Some(kind) if !matches!(&*kind.c_type(false), "int" | "MPI_Fint") => "Word",
        _ => "i32",
    }
}
