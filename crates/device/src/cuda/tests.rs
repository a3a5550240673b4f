//! The declarations and the kernels, against NVIDIA's own header and assembler.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A Rust type as C writes it.
pub fn in_c(rust: &str) -> String {
    match rust.trim().strip_prefix('*').map(str::trim_start) {
        None => rust.trim().into(),
        Some(rest) => match rest.strip_prefix("const") {
            Some(target) => format!("{} const *", in_c(target)),
            None => format!("{} *", in_c(&rest["mut".len()..])),
        },
    }
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn toolkit() -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testing/device/toolkit");
    output_of(&mut Command::new(script)).unwrap().into()
}

fn compile(claims: &str) -> Result<String, String> {
    const PRELUDE: &str = "#include <cuda.h>\n#include <stddef.h>\n\
        typedef char c_char; typedef int c_int; typedef unsigned c_uint; typedef void c_void; typedef size_t usize;\n\
        #define QUOTED(name) #name\n#define SPELLING(name) QUOTED(name)\n";
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("claims.c");
    std::fs::write(&source, format!("{PRELUDE}{claims}")).unwrap();
    let include = toolkit().join("cuda_runtime/include");
    output_of(Command::new("gcc").args(["-fsyntax-only", "-Werror", "-I"]).args([include, source]))
}

#[test]
fn declarations_agree_with_the_header() {
    let claims = super::sys::claims();
    compile(&claims).unwrap_or_else(|report| panic!("{report}"));
    let wrong = claims.replace("(CUdeviceptr *, usize)", "(CUdeviceptr *, c_uint)");
    assert!(compile(&wrong).unwrap_err().contains("cuMemAlloc_v2"));
}

#[test]
fn the_kernels_assemble_for_old_and_new_gpus() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("kernels.ptx");
    std::fs::write(&source, super::kernels::source()).unwrap();
    for gpu in ["sm_70", "sm_90", "sm_120"] {
        let mut ptxas = Command::new(toolkit().join("cuda_nvcc/bin/ptxas"));
        ptxas.args(["--warning-as-error", "--gpu-name", gpu, "-o"]);
        output_of(ptxas.arg(folder.path().join("cubin")).arg(&source)).unwrap();
    }
}
