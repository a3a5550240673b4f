//! The profile as one page, with no script and nothing to fetch.
//!
//! Whatever a rank or the command line named goes through [`escape`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ferry_bootstrap::profile::{Profile, Traffic};
use ferry_bootstrap::protocol::VERSION;
use ferry_diagnosis::Namer;
use ferry_params::Settings;
use html_escape::encode_quoted_attribute as escape;

use super::advice::{self, Advice};
use super::calls::{Function, by_function, by_site, functions};
use super::heat_map::{HeatMap, blocks, named};
use super::html::{COLOURED_CALLS, bar, colour, table};
use super::units::{bytes, count, percent, share, time};
use super::{Measured, time_in_mpi};

const STYLE: &str = include_str!("page.css");
const MAX_RANK_ROWS: u32 = 20;
const LISTED_RANKS: usize = 8;

pub fn render(job: &Measured, settings: &Settings, name: Namer) -> String {
    let (functions, command) = (functions(job), escape(&job.command));
    let missing = job.missing().map(|text| format!("<p class=advice>{text}.</p>"));
    let sections = [
        ("Worth trying", advice(job, settings)),
        ("Time per call", by_function(job, &functions)),
        ("Time per place in the program", by_site(job, name)),
        ("Time per rank", ranks(job, &functions)),
        ("Who waited for whom", waits(job)),
        ("Traffic", traffic(job)),
        ("Message sizes", sizes(job)),
    ];
    let sections =
        sections.map(|(title, body)| format!("<section><h2>{title}</h2>\n{body}</section>\n"));
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=viewport content='width=device-width, initial-scale=1'>\n\
         <title>Profile of {command}</title>\n<style>{STYLE}</style>\n\
         <main><h1>Profile of <code>{command}</code></h1>\n{}{}{}\
         <footer>Measured by Ferry MPI {VERSION}, from the end of MPI_Init to the start of MPI_Finalize.</footer></main></html>\n",
        summary(job),
        missing.unwrap_or_default(),
        sections.concat(),
    )
}

fn summary(job: &Measured) -> String {
    let hosts: BTreeSet<_> = job.ranks.values().map(|rank| &rank.host).collect();
    let place = match hosts.first() {
        Some(only) if hosts.len() == 1 => escape(only).into_owned(),
        _ => format!("{} hosts", count(hosts.len() as u64)),
    };
    let sent = |part: fn(&Traffic) -> u64| job.sum(|rank| rank.sizes.iter().map(part).sum());
    let tiles = [
        (
            count(job.size().into()),
            format!("rank{} on {place}", if job.size() == 1 { "" } else { "s" }),
        ),
        (time(job.ranks.values().map(|rank| rank.elapsed).max().unwrap_or(0)), "elapsed".into()),
        (percent(job.sum(time_in_mpi), job.total_time()), "of the time in MPI".into()),
        (
            percent(
                job.sum(|rank| rank.calls.iter().map(|call| call.late).sum()),
                job.total_time(),
            ),
            "of the time lost to late partners".into(),
        ),
        (bytes(sent(|it| it.bytes)), format!("sent in {} messages", count(sent(|it| it.messages)))),
    ];
    let tiles = tiles.map(|(figure, meaning)| format!("<div><b>{figure}</b> {meaning}</div>"));
    format!("<div class=tiles>{}</div>\n", tiles.concat())
}

fn advice(job: &Measured, settings: &Settings) -> String {
    let advice = advice::advise(job, settings);
    let paragraph = |Advice { observation, options }: &Advice| {
        let options = options.iter().map(|options| format!("<br>Try <code>{options}</code>"));
        format!("<p class=advice>{}{}</p>\n", escape(observation), options.collect::<String>())
    };
    let has_options = advice.iter().any(|advice| advice.options.is_some());
    let none =
        if has_options { "" } else { "<p>The counters show no parameter worth changing.</p>" };
    advice.iter().map(paragraph).collect::<String>() + none
}

fn ranks(job: &Measured, functions: &[Function]) -> String {
    let coloured =
        functions.iter().take(COLOURED_CALLS).map(|function| function.total.name.as_str());
    let coloured: Vec<_> = coloured.collect();
    let mut parts: Vec<_> =
        coloured.iter().enumerate().map(|(place, name)| (colour(place), escape(name))).collect();
    parts.extend([
        (colour(COLOURED_CALLS), "other MPI calls".into()),
        ("own".into(), "outside MPI".into()),
    ]);
    let longest = job.ranks.values().map(|rank| rank.elapsed).max().unwrap_or(0);
    let blocks = blocks(job.size(), MAX_RANK_ROWS);
    let rows = blocks.iter().filter_map(|block| {
        let members: Vec<_> = job.ranks.range(block.clone()).map(|(_, rank)| rank).collect();
        let host = &members.first()?.host;
        let mean = |of: &dyn Fn(&Profile) -> u64| {
            members.iter().map(|rank| of(rank)).sum::<u64>() / members.len() as u64
        };
        let in_call = |name: &str| {
            mean(&|rank| {
                rank.calls.iter().filter(|call| call.name == name).map(|call| call.time).sum()
            })
        };
        let (elapsed, in_mpi) = (mean(&|rank| rank.elapsed), mean(&time_in_mpi));
        let mut times: Vec<_> = coloured.iter().map(|name| in_call(name)).collect();
        times.extend([in_mpi.saturating_sub(times.iter().sum()), elapsed - in_mpi]);
        let segments = parts.iter().zip(times).map(|((class, name), spent)| {
            format!(
                "<i class={class} style='width:{:.2}%' title='{name}: {}'></i>",
                share(spent, longest),
                time(spent)
            )
        });
        let more = if members.iter().all(|rank| rank.host == *host) { "" } else { ", …" };
        Some(vec![
            format!("{} <small>{}{more}</small>", named(block), escape(host)),
            format!("<div class='bar wide'>{}</div>", segments.collect::<String>()),
            time(in_mpi),
            percent(in_mpi, elapsed),
        ])
    });
    let keys =
        parts.iter().map(|(class, name)| format!("<span><i class={class}></i>{name}</span>"));
    format!(
        "<p>{}{}</p>{}<div class=legend>{}</div>",
        balance(job),
        if blocks[0].len() > 1 { " Each row is the mean of its ranks." } else { "" },
        table(&["Rank", "", "In MPI", "Share"], rows),
        keys.collect::<String>(),
    )
}

/// Names the extremes, which a row of many ranks would hide.
fn balance(job: &Measured) -> String {
    let outside = job.ranks.iter().map(|(&rank, it)| (it.elapsed - time_in_mpi(it), rank));
    let mut outside: Vec<_> = outside.collect();
    outside.sort_unstable();
    let [(least, idlest), .., (most, busiest)] = outside[..] else { return String::new() };
    format!(
        "Rank {busiest} spent the most time outside MPI, {}, and rank {idlest} the least, {}. The median is {}.",
        time(most),
        time(least),
        time(outside[(outside.len() - 1) / 2].0),
    )
}

fn waits(job: &Measured) -> String {
    // For each rank that was waited for: how long in all, and the longest waiter with its time.
    let mut awaited = BTreeMap::<u32, (u64, (u64, u32))>::new();
    for (&rank, profile) in &job.ranks {
        for peer in profile.peers.iter().filter(|peer| peer.waited > 0) {
            let (total, longest) = awaited.entry(peer.rank).or_default();
            (*total, *longest) = (*total + peer.waited, (peer.waited, rank).max(*longest));
        }
    }
    let mut awaited: Vec<_> = awaited.into_iter().collect();
    awaited.sort_by_key(|&(_, (total, _))| Reverse(total));
    let Some(&(_, (most, _))) = awaited.first() else {
        return "<p>No rank was blocked on another.</p>".into();
    };
    let rows = awaited.iter().take(LISTED_RANKS).map(|&(rank, (total, (_, waiter)))| {
        let own =
            job.ranks.get(&rank).map(|it| time(it.peers.iter().map(|peer| peer.waited).sum()));
        vec![
            format!("rank {rank}"),
            bar("s1", total, most),
            time(total),
            format!("rank {waiter}"),
            own.unwrap_or_default(),
        ]
    });
    let map = HeatMap {
        rows: "waiting rank",
        columns: "rank waited for",
        verb: "waited for",
        amount: |peer| peer.waited,
        unit: time,
    };
    format!(
        "<p>Time blocked until another rank sent or received. A rank that is waited for, and waits little itself, \
         holds the job up. Polling is not counted.</p><div class=pair>{}{}</div>",
        map.draw(job),
        table(&["Waited for", "", "In all", "Most by", "Itself waited"], rows),
    )
}

fn traffic(job: &Measured) -> String {
    let pairs =
        job.ranks.iter().flat_map(|(&rank, it)| it.peers.iter().map(move |peer| (rank, peer)));
    let mut pairs: Vec<_> = pairs.filter(|(_, peer)| peer.sent.bytes > 0).collect();
    pairs.sort_by_key(|(_, peer)| Reverse(peer.sent.bytes));
    let Some(&(_, busiest)) = pairs.first() else { return "<p>No data was sent.</p>".into() };
    let rows = pairs.iter().take(LISTED_RANKS).map(|(rank, peer)| {
        let Traffic { messages, bytes: sent } = peer.sent;
        vec![
            format!("{rank} → {}", peer.rank),
            bar("s1", sent, busiest.sent.bytes),
            bytes(sent),
            count(messages),
        ]
    });
    let routes = advice::routes(job).into_values().filter(|route| route.bytes > 0);
    let routes =
        routes.map(|route| format!("{} over {}", bytes(route.bytes), escape(&route.transport)));
    let map = HeatMap {
        rows: "sender",
        columns: "receiver",
        verb: "sent to",
        amount: |peer| peer.sent.bytes,
        unit: bytes,
    };
    format!(
        "<p>Messages, with those that make up collectives, and one-sided accesses: {}.</p><div class=pair>{}{}</div>",
        routes.collect::<Vec<_>>().join(", "),
        map.draw(job),
        table(&["Busiest pairs", "", "Sent", "Messages"], rows),
    )
}

fn sizes(job: &Measured) -> String {
    let mut classes = BTreeMap::<usize, Traffic>::new();
    for (class, &traffic) in job.ranks.values().flat_map(|rank| rank.sizes.iter().enumerate()) {
        if traffic.messages > 0 {
            *classes.entry(class).or_default() += traffic;
        }
    }
    let most = |part: fn(&Traffic) -> u64| classes.values().map(part).max();
    let (Some(most_messages), Some(most_bytes)) = (most(|it| it.messages), most(|it| it.bytes))
    else {
        return "<p>No message was sent.</p>".into();
    };
    let rows = classes.iter().map(|(&class, traffic)| {
        vec![
            if class == 0 { "empty".into() } else { format!("up to {}", bytes(1 << (class - 1))) },
            count(traffic.messages),
            bar("s1", traffic.messages, most_messages),
            bytes(traffic.bytes),
            bar("s1", traffic.bytes, most_bytes),
        ]
    });
    table(&["Size", "Messages", "", "Bytes", ""], rows)
}

#[cfg(test)]
mod tests {
    use ferry_bootstrap::profile::{CallTotal, PeerTotal};

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// Every rank sends to every other, most to its neighbours in a grid, and waits for the slow rank 666.
    fn rank_of_a_thousand(rank: u32) -> Profile {
        let waited = if rank == 666 { SECOND / 10 } else { 3 * SECOND + u64::from(rank) * 500_000 };
        let peer = |other: u32| {
            let bytes = if [1, 10, 100].contains(&rank.abs_diff(other)) { 1 << 28 } else { 4096 };
            let waited = if other == 666 { waited / 2 } else { waited / 2000 };
            PeerTotal { rank: other, sent: Traffic { messages: 100, bytes }, waited }
        };
        let call = CallTotal {
            name: "MPI_Alltoall".into(),
            count: 100,
            time: waited,
            ..Default::default()
        };
        Profile {
            job_size: 1000,
            host: format!("<node{}>", rank / 50),
            elapsed: 10 * SECOND,
            calls: vec![call],
            peers: (0..1000).map(peer).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn a_thousand_ranks_fit_a_small_page_that_names_the_slow_one() {
        let ranks =
            (0..1000).filter(|&rank| rank != 7).map(|rank| (rank, rank_of_a_thousand(rank)));
        let job = Measured { command: "solver".into(), ranks: ranks.collect() };
        let page = render(&job, &Settings::defaults(), &mut |_| String::new());
        assert!(page.len() < 1_200_000, "{} bytes", page.len());
        for part in [
            "Rank 666 spent the most time outside MPI, 9.90 s",
            "Itself waited\n<tr><td>rank 666<td>",
            "ranks 950–999 <small>&lt;node19&gt;</small>",
            "1 of the 1000 ranks gave no measurements",
        ] {
            assert!(page.contains(part), "no {part:?}");
        }
    }
}
