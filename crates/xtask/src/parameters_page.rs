//! Generates `docs/parameters.md` from the registry.

use ferry_params::{AREAS, Component, Kind, Spec, Support};

pub fn render() -> String {
    let mut page = "# Parameter reference\n\n\
        `make docs` generates this page from `crates/params/src/registry/`. [Setting parameters](settings.md) says how\n\
        to set them, and `ferry_info --all` shows the values in force.\n"
        .to_owned();
    for area in AREAS.iter().filter(|area| !area.params.is_empty()) {
        page += &format!("\n## {}\n", area.title);
        page.extend(area.params.iter().map(|spec| section(spec)));
    }
    page
}

fn section(spec: &Spec) -> String {
    let default =
        if spec.default.is_empty() { "empty".to_owned() } else { format!("`{}`", spec.default) };
    let help = format!("{} {}", spec.help(), spec.advice());
    let mut section = format!(
        "\n### `{}`\n\n{}\n\n- Default: {default}\n- Values: {}\n",
        spec.name,
        help.trim(),
        spec.kind
    );
    for (label, names) in
        [("Also called", spec.aliases), ("Also set by the variable", spec.variables)]
    {
        if !names.is_empty() {
            section += &format!("- {label}: `{}`\n", names.join("`, `"));
        }
    }
    if let Kind::Components(known) = spec.kind {
        section += "\n| Component | What it is | In Ferry MPI |\n|---|---|---|\n";
        section.extend(known.iter().map(component_row));
    }
    section
}

fn component_row(component: &Component) -> String {
    let support = match component.support {
        Support::Built => "yes".to_owned(),
        Support::Foreign(instead) => format!("no: {instead}"),
    };
    let names = [&[component.name], component.aliases].concat().join("`, `");
    format!("| `{names}` | {} | {support} |\n", component.about)
}

#[test]
fn the_committed_page_is_current() {
    assert!(
        render() == include_str!("../../../docs/parameters.md"),
        "docs/parameters.md is stale: run `make docs`"
    );
}
