//! Exports the symbols of `src/system/mpir.rs`, so that debuggers find them in a stripped `mpiexec` too.

fn main() {
    let list = std::path::Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("exported");
    std::fs::write(&list, "{ MPIR_*; };").unwrap();
    println!("cargo::rustc-link-arg-bins=-Wl,--dynamic-list={}", list.display());
    println!("cargo::rerun-if-changed=build.rs");
}
