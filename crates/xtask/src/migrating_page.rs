//! Brings the end of `docs/migrating.md` up to date with what `mpiexec` accepts.

const PAGE: &str = include_str!("../../../docs/migrating.md");
const MARK: &str =
    "<!-- `make docs` generates the rest of this page from crates/launcher/src/cli/. -->\n";

pub fn render() -> String {
    let (written, _) = PAGE.split_once(MARK).expect("the page keeps its mark");
    format!("{written}{MARK}\n{}", ferry_launcher::reference())
}

#[test]
fn the_committed_page_is_current() {
    assert!(render() == PAGE, "docs/migrating.md is stale: run `make docs`");
}
