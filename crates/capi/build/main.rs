//! Turns the tables of `ferry-c-declarations` into the constants, entry points and export macros of this crate.

mod bodies;
mod constants;
mod entries;
mod exports;
mod shapes;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/chapters");
    let functions = ferry_c_declarations::functions();
    let table = ferry_c_declarations::constants();
    let bodies = bodies::find(&functions)?;
    let (written, missing): (Vec<_>, Vec<_>) =
        functions.iter().partition(|f| bodies.contains_key(&f.body));

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), constants::integers(&table))?;
    fs::write(out.join("handles.rs"), constants::handles(&table))?;
    fs::write(
        out.join("entries.rs"),
        written
            .iter()
            .enumerate()
            .map(|(number, f)| entries::entry(f, number, &bodies[&f.body]))
            .collect::<String>(),
    )?;
    fs::write(out.join("exports.rs"), exports::functions(&written) + &exports::objects(&table))?;
    fs::write(
        out.join("unwritten.rs"),
        missing.iter().map(|f| shapes::signature(f)).collect::<String>(),
    )
}

/// `thread_level` as `ThreadLevel`.
fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase()).collect()
}
