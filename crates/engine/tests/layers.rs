//! Holds the engine's modules to their order. Between crates, the compiler does that.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may use only those of the rows before its own.
const LAYERS: [&[&str]; 5] =
    [&["awaited"], &["engine"], &["diagnosis", "profiler"], &["process"], &["calls"]];
const MOST_FILES_WITH_METHODS: usize = 15;

fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match fs::read_dir(path) {
        Ok(folder) => folder.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![(path.into(), fs::read_to_string(path).unwrap())],
    }
}

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

#[test]
fn each_module_uses_only_lower_ones() {
    for (path, text) in sources("src".as_ref()).iter().filter(|(path, _)| !path.ends_with("lib.rs"))
    {
        let own = path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs");
        let layer = layer_of(own).unwrap_or_else(|| panic!("{own} has no layer"));
        assert!(!text.contains("super::super"), "{path:?} goes round the check");
        for rest in text.split("crate::").skip(1) {
            let used = rest.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
            assert!(
                used == own || layer_of(used).is_some_and(|it| it < layer),
                "{path:?} uses crate::{used}"
            );
        }
    }
}

#[test]
fn few_files_add_methods_to_the_engine() {
    let adds = |line: &str| {
        line.starts_with("impl")
            && !line.contains(" for ")
            && (line.contains(" Engine") || line.contains(" Entered"))
    };
    let files: Vec<_> = sources("src".as_ref())
        .into_iter()
        .filter(|(_, text)| text.lines().any(adds))
        .map(|it| it.0)
        .collect();
    assert!(files.len() <= MOST_FILES_WITH_METHODS, "{files:?}");
}
