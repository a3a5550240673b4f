//! Writes one `#[test]` for each way of running each program in `tests/programs/TOPIC/`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "src/header.rs"]
mod header;

/// The variants of `self_checking::run` that a program gets unless its header lists others.
const USUAL_VARIANTS: &str = "standard mpich openmpi tcp tiny";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=tests/programs");
    let mut code = String::new();
    for topic in sorted_entries(Path::new("tests/programs"))?.iter().filter(|path| path.is_dir()) {
        if topic.ends_with("fixtures") {
            continue;
        }
        writeln!(code, "mod r#{} {{", stem(topic))?;
        for path in sorted_entries(topic)?.iter().filter(|path| {
            path.extension().is_some_and(|end| end == "c" || end == "f" || end == "f90")
        }) {
            let source = fs::read_to_string(path)?;
            let program = path.strip_prefix("tests/programs")?;
            writeln!(code, "mod r#{} {{", stem(path))?;
            for variant in
                header::field(&source, "variants").unwrap_or(USUAL_VARIANTS).split_whitespace()
            {
                writeln!(
                    code,
                    "#[test] fn {variant}() {{ ferry_system_tests::self_checking::run({program:?}, {variant:?}) }}"
                )?;
            }
            writeln!(code, "}}")?;
        }
        writeln!(code, "}}")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("programs.rs"), code)?)
}

fn sorted_entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().display().to_string()
}
