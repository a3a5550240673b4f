//! Passes the launcher's checked settings to its ranks in one environment variable.
//!
//! The first record lists the digests of the variables the launcher saw. Each further record is a name,
//! a value and an origin. Values hold no control characters, so those can separate them.

use crate::{Origin, Settings};

/// The variable in which a rank finds [`Settings::handoff`].
pub const HANDOFF_VARIABLE: &str = "FERRY_SETTINGS";

const RECORD: char = '\x1e';
const FIELD: char = '\x1f';

impl Settings {
    /// The value of [`HANDOFF_VARIABLE`] from which [`Settings::load`] gives these settings again.
    pub fn handoff(&self) -> String {
        let mut handoff: String =
            self.variables_seen.iter().map(|digest| format!("{digest:x},")).collect();
        for setting in &self.changed {
            let origin = encode(&setting.origin).replace(char::is_control, "?");
            handoff +=
                &format!("{RECORD}{}{FIELD}{}{FIELD}{origin}", setting.spec.name, setting.text);
        }
        handoff
    }

    /// The settings that [`handoff`](Self::handoff) was called on.
    pub fn from_handoff(handoff: &str) -> Self {
        let mut records = handoff.split(RECORD);
        let digests = records.next().unwrap_or_default().split(',');
        let variables_seen =
            digests.filter_map(|digest| u64::from_str_radix(digest, 16).ok()).collect();
        let mut settings = Self { variables_seen, ..Self::defaults() };
        for record in records {
            if let [name, text, origin] = record.split(FIELD).collect::<Vec<_>>()[..] {
                // The launcher checked these against the same registry, and has reported what it refused.
                let _ = settings.set(name, text, decode(origin));
            }
        }
        settings
    }
}

fn encode(origin: &Origin) -> String {
    match origin {
        Origin::Default => "default".to_owned(),
        Origin::File { path, line } => format!("file:{line}:{}", path.display()),
        Origin::Environment(variable) => format!("variable:{variable}"),
        Origin::CommandLine => "option".to_owned(),
        Origin::Program => "program".to_owned(),
    }
}

fn decode(origin: &str) -> Origin {
    match origin.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["file", line, path] => Origin::File { path: path.into(), line: line.parse().unwrap_or(0) },
        ["variable", variable] => Origin::Environment(variable.to_owned()),
        ["option"] => Origin::CommandLine,
        ["program"] => Origin::Program,
        _ => Origin::Default,
    }
}
