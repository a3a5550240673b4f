//! From what the ranks have found to the report, and to the problems at its end.

use std::collections::BTreeMap;
use std::fmt::Write;

use ferry_params::{Origin, Settings, all};
use ferry_transport::network::trial::NO_CONTACT;

use super::files::Locks;
use super::host::{Bindings, Rank};
use super::routes::{End, Routes};

/// A link is slow if it carries less than this part of its rate, or of what a link of its kind does.
const SLOW: f64 = 0.25;
/// Stands in for a rate that is not known: that of the slowest Ethernet.
const LEAST_RATE: f64 = 10e6;
/// No more is expected of one TCP connection, whatever its link.
const MOST_FOR_TCP: f64 = 10e9;
const NAMED_HOSTS: usize = 8;

pub struct Findings<'a> {
    pub settings: &'a Settings,
    pub ranks: Vec<Rank>,
    pub routes: Routes,
    pub files: Vec<Option<Locks>>,
}

/// Lines that may be true of several hosts, each with those hosts.
#[derive(Default)]
struct Remarks<'a>(Vec<(String, Vec<&'a str>)>);

impl<'a> Remarks<'a> {
    fn add(&mut self, host: &'a str, text: String) {
        match self.0.iter_mut().find(|(known, _)| *known == text) {
            Some((_, hosts)) if hosts.contains(&host) => {}
            Some((_, hosts)) => hosts.push(host),
            None => self.0.push((text, vec![host])),
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(text, hosts)| match hosts.split_at_checked(NAMED_HOSTS) {
            Some((named, [_, ..])) => {
                format!("{} and {} more: {text}", named.join(", "), hosts.len() - NAMED_HOSTS)
            }
            _ => format!("{}: {text}", hosts.join(", ")),
        })
    }
}

impl Findings<'_> {
    /// The text, and whether it names a problem.
    pub fn report(&self) -> (String, bool) {
        let (mut facts, mut faults) = (Remarks::default(), Remarks::default());
        self.judge_hosts(&mut facts, &mut faults);
        let mut problems: Vec<_> = faults.lines().collect();
        let lacking = self.routes.lacking.iter().map(|([one, other], transport)| {
            format!("{} has {transport} and {} has not", self.place(*one), self.place(*other))
        });
        problems.extend(
            lacking.chain(self.routes.tried.iter().flat_map(|ends| self.judge_route(ends))),
        );
        let mut routes: Vec<_> = self.routes.tried.iter().map(|ends| self.describe(ends)).collect();
        if self.ranks.len() == 1 {
            routes.push(
                "none, with one rank: run it under mpiexec or srun, on two hosts or more".into(),
            );
        }
        let changed =
            all().filter(|spec| *self.settings.origin(spec) != Origin::Default).map(|spec| {
                format!(
                    "{} = {} ({})",
                    spec.name,
                    self.settings.text(spec),
                    self.settings.origin(spec)
                )
            });
        let has_problems = !problems.is_empty();
        let mut text = String::new();
        for (title, lines) in [
            ("Hosts", facts.lines().collect()),
            ("Parameters of rank 0", changed.collect()),
            ("Routes", routes),
            ("Problems", problems),
        ] {
            let lines = if lines.is_empty() { vec!["none".into()] } else { lines };
            _ = writeln!(text, "{title}\n  {}", lines.join("\n  "));
        }
        (text, has_problems)
    }

    fn judge_hosts<'a>(&'a self, facts: &mut Remarks<'a>, faults: &mut Remarks<'a>) {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for (number, rank) in self.ranks.iter().enumerate() {
            hosts.entry(&*rank.host).or_default().push((number, rank));
        }
        for (host, ranks) in hosts {
            for (_, rank) in &ranks {
                facts.add(host, format!("{}; {}", rank.system, rank.limits()));
                rank.problems(self.ranks.len()).for_each(|text| faults.add(host, text));
            }
            let bindings = Bindings::of(ranks.iter().copied());
            facts.add(host, format!("processors {}", bindings.describe()));
            bindings.overlaps().for_each(|text| faults.add(host, text));
            for &(number, _) in &ranks {
                let stock = &self.routes.stocks[number];
                for outlet in stock.outlets.iter().filter(|outlet| outlet.transport != "tcp") {
                    let name = format!("{} {}", outlet.transport, outlet.name);
                    facts.add(host, format!("{} ({})", name.trim_end(), outlet.about));
                }
                stock.notes.iter().for_each(|text| facts.add(host, text.clone()));
                stock.problems.iter().for_each(|text| faults.add(host, text.clone()));
                match &self.files[number] {
                    Some(Locks::Work) => facts.add(host, "locks work in the working folder".into()),
                    Some(Locks::Untried(why)) => facts.add(host, format!("locks not tried: {why}")),
                    Some(Locks::Broken(why)) => faults.add(host, why.clone()),
                    None => {}
                }
            }
        }
    }

    fn describe(&self, ends: &[End; 2]) -> String {
        let outcome = match ends.each_ref().map(|end| end.trial.as_ref()) {
            [Ok(there), Ok(back)] => format!(
                "latency {:.1} us, {} there and {} back, data intact",
                there.latency.min(back.latency).as_secs_f64() * 1e6,
                bits(there.bits_per_second),
                bits(back.bits_per_second),
            ),
            _ => format!("fails: {}", failure(ends)),
        };
        let mtu = ends.iter().filter_map(|end| end.outlet.mtu).min();
        let mtu = mtu.map(|mtu| format!(", MTU {mtu}")).unwrap_or_default();
        let rate = rate(ends).map_or("rate unknown".into(), bits);
        format!("{}: {outcome}; link {rate}{mtu}", self.title(ends))
    }

    fn judge_route(&self, ends: &[End; 2]) -> Vec<String> {
        let ([one, other], mut found) = (ends, Vec::new());
        let is_tcp = one.outlet.transport == "tcp";
        if let (Some(ours), Some(theirs)) = (one.outlet.mtu, other.outlet.mtu)
            && ours != theirs
        {
            found.push(format!("the MTUs differ, {ours} and {theirs}; give both ends the larger"));
        }
        let trials = ends.iter().filter_map(|end| end.trial.as_ref().ok());
        found.extend(trials.flat_map(|trial| trial.warnings.clone()));
        let peers =
            || self.routes.tried.iter().filter(|it| it[0].outlet.transport == one.outlet.transport);
        if let Some(speed) = speed(ends) {
            let alike = peers().filter(|it| rate(it) == rate(ends)).filter_map(self::speed);
            let best = alike.fold(0.0, f64::max);
            let most = if is_tcp { MOST_FOR_TCP } else { f64::MAX };
            if speed < SLOW * rate(ends).unwrap_or(LEAST_RATE).min(most) {
                let link = rate(ends).map(|rate| format!(" on a link of {}", bits(rate)));
                found.push(format!("slow, only {}{}", bits(speed), link.unwrap_or_default()));
            } else if speed < SLOW * best {
                found.push(format!(
                    "slow, only {} where a like route has {}",
                    bits(speed),
                    bits(best)
                ));
            }
        } else {
            // Hosts often have an interface that leads elsewhere, which `tcp` does without.
            let is_beside = |it: &&[End; 2]| it[0].rank == one.rank && speed(it).is_some();
            let is_unconnected = ends
                .iter()
                .all(|end| end.trial.as_ref().is_err_and(|why| why.starts_with(NO_CONTACT)));
            if !(is_tcp && is_unconnected && peers().any(|it| is_beside(&it))) {
                found.push(failure(ends));
            }
        }
        found.iter().map(|text| format!("{}: {text}", self.title(ends))).collect()
    }

    fn title(&self, ends: &[End; 2]) -> String {
        let [one, other] =
            ends.each_ref().map(|end| format!("{} {}", self.place(end.rank), end.outlet.name));
        format!("{} from {} to {}", ends[0].outlet.transport, one.trim_end(), other.trim_end())
    }

    fn place(&self, rank: u32) -> String {
        match self.ranks.iter().all(|it| it.host == self.ranks[0].host) {
            true => format!("rank {rank}"),
            false => self.ranks[rank as usize].host.clone(),
        }
    }
}

/// That of the slower direction.
fn speed(ends: &[End; 2]) -> Option<f64> {
    let [there, back] = ends.each_ref().map(|end| Some(end.trial.as_ref().ok()?.bits_per_second));
    Some(there?.min(back?))
}

fn rate(ends: &[End; 2]) -> Option<f64> {
    ends.iter().filter_map(|end| end.outlet.rate).reduce(f64::min)
}

/// The end that was only waiting has the shorter story.
fn failure(ends: &[End; 2]) -> String {
    let reasons = ends.iter().filter_map(|end| end.trial.as_ref().err());
    reasons.max_by_key(|why| why.len()).cloned().unwrap_or_default()
}

fn bits(per_second: f64) -> String {
    match per_second {
        1e9.. => format!("{:.1} Gbit/s", per_second / 1e9),
        _ => format!("{:.1} Mbit/s", per_second / 1e6),
    }
}
