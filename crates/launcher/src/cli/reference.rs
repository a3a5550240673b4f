//! The manual's tables of options and of other libraries' settings.

use super::foreign::{Effect, SETTINGS};
use super::table::{OPTIONS, Treatment};

/// The tables, in Markdown.
pub fn reference() -> String {
    let mut text = String::from("### Options\n\n| Option | Here |\n|---|---|\n");
    for known in OPTIONS {
        let dashed = |name: &str| format!("{}{name}", if name.len() == 1 { "-" } else { "--" });
        let names: Vec<_> = known.names.split(' ').map(dashed).collect();
        let meaning = match known.treatment {
            Treatment::Honoured(meaning, _) => meaning.into(),
            Treatment::Needless => "accepted, and never needed".into(),
            Treatment::Unheeded => "a warning that it has no effect".into(),
            Treatment::Refused(remedy) => format!("refused: {remedy}"),
        };
        text += &row(&format!("{} {}", quoted(&names), known.values), &meaning);
    }
    text += "\n### Parameters and variables\n\n| Setting | Here |\n|---|---|\n";
    for spec in ferry_params::all().filter(|spec| !spec.variables.is_empty()) {
        text += &row(&quoted(spec.variables), &format!("sets `{}`", spec.name));
    }
    for (names, effect) in SETTINGS.iter().filter(|(names, _)| *names != ferry_params::EXPORT) {
        let meaning = match effect {
            Effect::Value(option) => format!("`{option}`"),
            Effect::IfOn(options) => format!("`{options}`, if on"),
            Effect::IfOff(options) => format!("`{options}`, if off"),
            Effect::Converted(meaning, _) => (*meaning).into(),
            Effect::Needless => "never needed".into(),
            Effect::Warned => "a warning, unless it is off".into(),
            Effect::WarnedIfOff => "a warning, if it is off".into(),
        };
        text += &row(&quoted(&names.split(' ').collect::<Vec<_>>()), &meaning);
    }
    text
}

fn quoted<S: std::borrow::Borrow<str>>(names: &[S]) -> String {
    format!("`{}`", names.join("`, `"))
}

fn row(term: &str, meaning: &str) -> String {
    format!("| {} | {meaning} |\n", term.trim_end())
}
