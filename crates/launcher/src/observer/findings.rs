//! Shows what the ranks have found wrong with the program, each fault once however many ranks have it.

use std::collections::BTreeSet;

use ferry_bootstrap::finding::Finding;
use ferry_diagnosis::Ranks;

use super::Observer;
use crate::wire::RankId;

/// The most errors, and the most warnings, that are shown.
const MAX_SHOWN: usize = 100;

#[derive(Default)]
pub struct Findings {
    /// In the order of their arrival.
    groups: Vec<Group>,
    hidden: usize,
}

struct Group {
    /// As the lowest of the ranks has it.
    finding: Finding,
    world: u32,
    ranks: BTreeSet<u32>,
}

impl Observer {
    /// An error is shown at once, since the job may yet hang or crash. Warnings wait for the end.
    pub(super) fn found(&mut self, who: RankId, mut finding: Finding) {
        finding.title = self.expand(&finding.title);
        let Findings { groups, hidden } = &mut self.findings;
        let is_same =
            |group: &&mut Group| group.world == who.world && group.finding.title == finding.title;
        if let Some(group) = groups.iter_mut().find(is_same) {
            if group.ranks.insert(who.rank) && group.ranks.first() == Some(&who.rank) {
                group.finding.detail = finding.detail;
            }
            return;
        }
        if groups.iter().filter(|group| group.finding.is_error == finding.is_error).count()
            == MAX_SHOWN
        {
            *hidden += 1;
            return;
        }
        groups.push(Group { finding: finding.clone(), world: who.world, ranks: [who.rank].into() });
        if finding.is_error {
            self.say(&format!(
                "error: {}: {}: {}",
                self.name_of(who),
                finding.title,
                finding.detail
            ));
        }
    }

    /// Shows the warnings and sums up the errors. True if there are errors, which fail the job.
    pub fn conclude_findings(&mut self) -> bool {
        let Findings { groups, hidden } = std::mem::take(&mut self.findings);
        let (errors, warnings): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| group.finding.is_error);
        for group in warnings {
            let Finding { title, detail, .. } = &group.finding;
            let first = group.ranks.first().filter(|_| group.ranks.len() > 1);
            let whose = first.map(|rank| format!("on rank {rank}, ")).unwrap_or_default();
            self.say(&format!("warning: {}: {title}: {whose}{detail}", group.whose()));
        }
        if hidden > 0 {
            self.say(&format!("{hidden} more reports are not shown"));
        }
        if !errors.is_empty() {
            let line = |group: &Group| format!("\n  {}: {}", group.whose(), group.finding.title);
            let (count, lines) = (errors.len(), errors.iter().map(line).collect::<String>());
            self.say(&format!(
                "--check found {count} error{}:{lines}",
                if count == 1 { "" } else { "s" }
            ));
        }
        !errors.is_empty()
    }
}

impl Group {
    fn whose(&self) -> String {
        let ranks = self.ranks.iter().copied().collect::<Ranks>().named();
        if self.world == 0 { ranks } else { format!("{ranks} of spawned job {}", self.world) }
    }
}
