//! The page's sections on where the time went: by function, and by the place that called it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferry_bootstrap::profile::CallTotal;
use ferry_diagnosis::Namer;
use html_escape::encode_quoted_attribute as escape;

use super::Measured;
use super::html::{bar, colour, table};
use super::units::{bytes, count, percent, share, time};

/// How many rows are shown at first, and how many places at all.
const OPEN_ROWS: usize = 10;
const MOST_SITES: usize = 200;

/// One function, over all ranks.
#[derive(Default)]
pub struct Function {
    pub total: CallTotal,
    /// The most time that one rank spent in it, and that rank.
    worst: (u64, u32),
}

/// The costliest first.
pub fn functions(job: &Measured) -> Vec<Function> {
    let mut functions = BTreeMap::<_, Function>::new();
    for (&rank, profile) in &job.ranks {
        for call in &profile.calls {
            let Function { total, worst } = functions.entry(&call.name).or_default();
            *total += call;
            *worst = (call.time, rank).max(*worst);
        }
    }
    let mut functions: Vec<_> = functions.into_values().collect();
    functions.sort_by_key(|function| Reverse(function.total.time));
    functions
}

pub fn by_function(job: &Measured, functions: &[Function]) -> String {
    let Some(costliest) = functions.first() else {
        return "<p>The program made no calls.</p>".into();
    };
    let row = |(place, Function { total, worst }): (usize, &Function)| {
        vec![
            escape(&total.name).into_owned(),
            bar(&colour(place), total.time, costliest.total.time),
            percent(total.time, job.total_time()),
            total_time(total),
            count(total.count),
            time(total.time / total.count),
            time(total.longest),
            format!("{} <small>rank {}</small>", time(worst.0), worst.1),
            if total.sent > 0 { bytes(total.sent) } else { String::new() },
        ]
    };
    let head =
        ["Call", "", "Share", "Time", "Calls", "Mean", "Longest", "Most on one rank", "Sent"];
    let mut text =
        "<p>Summed over all ranks. The share is of the ranks' whole time, in MPI or not.</p>"
            .to_owned();
    text += &folded_table(&head, functions.iter().enumerate().map(row));
    if functions.iter().any(|function| function.total.is_estimate) {
        text += "<p>≈ marks a call that is so short and frequent that only a sample was timed.</p>";
    }
    text
}

pub fn by_site(job: &Measured, name: Namer) -> String {
    let mut sites = BTreeMap::<_, CallTotal>::new();
    for site in job.ranks.values().flat_map(|rank| &rank.sites) {
        *sites.entry((&site.calls.name, name(&site.stack))).or_default() += &site.calls;
    }
    let mut sites: Vec<_> = sites.into_iter().map(|((_, place), total)| (place, total)).collect();
    sites.sort_by_key(|(_, total)| Reverse(total.time));
    let Some(most) = sites.first().map(|(_, total)| total.time) else { return String::new() };
    let row = |(place, total): &(String, CallTotal)| {
        let late = total.late.min(total.time);
        let parts = [("late", late), ("s1", total.time - late)].map(|(class, part)| {
            format!("<i class={class} style='width:{:.2}%'></i>", share(part, most))
        });
        vec![
            format!("{} <small class=place>{}</small>", escape(&total.name), escape(place)),
            format!("<div class=bar>{}</div>", parts.concat()),
            percent(total.time, job.total_time()),
            total_time(total),
            time(late),
            time(total.time - late),
            count(total.count),
        ]
    };
    let head = ["Call and place", "", "Share", "Time", "Partner late", "Moving data", "Calls"];
    format!(
        "<p>Time lost to a late partner comes from uneven work or from the order of calls. No faster network wins it \
         back.</p>{}<div class=legend><span><i class=late></i>waiting for a partner that has not begun</span>\
         <span><i class=s1></i>moving data, and the call's own work</span></div>",
        folded_table(&head, sites.iter().take(MOST_SITES).map(row)),
    )
}

fn total_time(total: &CallTotal) -> String {
    format!("{}{}", if total.is_estimate { "≈ " } else { "" }, time(total.time))
}

fn folded_table(head: &[&str], mut rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let open = table(head, rows.by_ref().take(OPEN_ROWS));
    match rows.len() {
        0 => open,
        more => {
            format!("{open}<details><summary>{more} more</summary>{}</details>", table(head, rows))
        }
    }
}
