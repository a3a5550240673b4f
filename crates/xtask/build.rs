//! Compiles the loader hook. Cargo cannot, because one package may not have its own panic strategy.

use std::env;
use std::process::Command;

const SOURCE: &str = "../loader-hook/src/lib.rs";
const FLAGS: &str = "--edition=2024 --crate-type=cdylib --crate-name=ferry_audit -Cpanic=abort -Copt-level=2 -Clto \
    -Cstrip=symbols -Clink-arg=-nostartfiles -Clink-arg=-Wl,-z,defs";

fn main() {
    println!("cargo::rerun-if-changed=../loader-hook/src");
    let variable = |name| env::var_os(name).expect("Cargo sets it");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(FLAGS.split_whitespace()).arg("--out-dir").arg(variable("OUT_DIR")).arg(SOURCE);
    rustc.arg("--target").arg(variable("TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().expect("rustc runs").success(), "the loader hook does not compile");
}
