//! The parts that the page's sections share.

use super::units::share;

/// The costliest calls have colours of their own, `c0` and so on.
pub const COLOURED_CALLS: usize = 5;

pub fn colour(place: usize) -> String {
    format!("c{}", place.min(COLOURED_CALLS))
}

pub fn bar(class: &str, part: u64, whole: u64) -> String {
    format!("<div class=bar><i class={class} style='width:{:.2}%'></i></div>", share(part, whole))
}

/// The cells are HTML already.
pub fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("<tr><td>{}\n", cells.join("<td>"))).collect();
    format!("<div class=table><table><tr><th>{}\n{rows}</table></div>", head.join("<th>"))
}
