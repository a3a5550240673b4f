//! Finds which functions have a body, so that only those are exported.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use ferry_c_declarations::Function;

/// The Rust path of every top-level `pub(crate) fn` under `src/chapters` that is named like a body.
pub fn find(functions: &[Function]) -> io::Result<HashMap<String, String>> {
    let mut found = Vec::new();
    scan(Path::new("src/chapters"), "crate::chapters", &mut found)?;
    let mut bodies = HashMap::new();
    for (name, module) in
        found.into_iter().filter(|(name, _)| functions.iter().any(|f| f.body == *name))
    {
        if let Some(other) = bodies.insert(name.clone(), format!("{module}::{name}")) {
            return Err(io::Error::other(format!(
                "both {other} and {module}::{name} claim to be the body"
            )));
        }
    }
    Ok(bodies)
}

fn scan(folder: &Path, module: &str, found: &mut Vec<(String, String)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let module = match path.file_stem().unwrap_or_default().to_string_lossy().as_ref() {
            "mod" => module.to_owned(),
            stem => format!("{module}::{stem}"),
        };
        if path.is_dir() {
            scan(&path, &module, found)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path)?;
            let heads = source
                .lines()
                .filter_map(|line| line.strip_prefix("pub(crate) fn ")?.split_once('('));
            found.extend(heads.map(|(name, _)| (name.to_owned(), module.clone())));
        }
    }
    Ok(())
}
