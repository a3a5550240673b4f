//! What follows from a verdict: a warning, a held job, or its end.

use ferry_bootstrap::protocol::STATUS_DEADLOCK;
use ferry_diagnosis::{Frame, Ranks, Verdict, describe_verdict};
use ferry_params::diagnosis;

use super::search::{Case, Party};
use super::{Action, Observer};
use crate::wire::RankId;

/// As Python's own, after an exception.
const STATUS_ABANDONED: u8 = 1;
/// For how many ranks of a held job the command to attach is printed.
const ATTACHABLE: usize = 3;
const NAMED_JOBS: usize = 8;

impl Observer {
    pub(super) fn act_on(&mut self, verdict: &Verdict, case: &Case) {
        let ranks = verdict.ranks();
        let own = || {
            case.parties.iter().filter_map(|(party, numbers)| match *party {
                Party::World(world) => Some((world, numbers.clone())),
                Party::Ally(_) => None,
            })
        };
        let accused = own().flat_map(|(world, numbers)| {
            let first = numbers.start;
            numbers
                .filter(|&it| ranks.contains(it))
                .map(move |it| RankId { world, rank: it - first })
        });
        let accused: Vec<_> = accused.take(ATTACHABLE).collect();
        let Some(&witness) = accused.first() else { return };
        // An ally that runs on is no reason to keep this job.
        let is_whole = !self.has_unheard_patron
            && own().flat_map(|(_, it)| it).all(|it| ranks.contains(it) || case.gone.contains(it));
        let (kind, action) = match verdict {
            Verdict::Deadlock { .. } if is_whole => {
                ("whole", self.settings.get(&diagnosis::DEADLOCK))
            }
            Verdict::Abandoned { .. } => ("abandoned", self.settings.get(&diagnosis::DEADLOCK)),
            Verdict::Deadlock { .. } => ("part", "warn"),
            Verdict::Likely { .. } => match self.settings.get(&diagnosis::LIKELY_DEADLOCK) {
                "abort" if !is_whole => ("likely", "warn"),
                action => ("likely", action),
            },
            Verdict::Idle { .. } => match self.settings.get(&diagnosis::LIKELY_DEADLOCK) {
                "off" => return,
                _ => ("idle", "warn"),
            },
            Verdict::Stuck { .. } => ("stuck", "warn"),
        };
        let ends = action == "abort" && !self.holds();
        if action == "off" || !(ends || self.search.reported.insert(kind)) {
            return;
        }
        let name = &mut |frames: &[Frame]| self.names.caller(frames);
        let report = describe_verdict(verdict, &case.evidence(), name) + &legend(case);
        if ends {
            let is_abandoned = matches!(verdict, Verdict::Abandoned { .. });
            let status = if is_abandoned { STATUS_ABANDONED } else { STATUS_DEADLOCK };
            self.is_ending = true;
            self.actions.push_back(Action::Fail { status, message: report, witness });
        } else if self.holds() {
            self.say(&format!("{report}{}", self.describe_hold(&accused)));
        } else {
            self.say(&format!("warning: {report}\n  The job is left running."));
        }
    }
}

/// Says which job has which numbers, unless they are those of `MPI_COMM_WORLD`.
fn legend(case: &Case) -> String {
    let line = |(party, numbers): &(Party, std::ops::Range<u32>)| {
        let job = match party {
            Party::World(0) => return None,
            Party::World(number) => format!("spawned job {number}"),
            Party::Ally(_) => "a connected job".into(),
        };
        let [here, there] =
            [numbers.clone(), 0..numbers.len() as u32].map(|it| Ranks::from_ranges([it]).named());
        Some(format!("\n  {here} here: {there} of {job}"))
    };
    case.parties.iter().filter_map(line).take(NAMED_JOBS).collect()
}
