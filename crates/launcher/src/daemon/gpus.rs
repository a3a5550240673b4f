//! `-gpus-per-proc`: the variables that give each of this host's ranks its GPUs.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use super::Daemon;
use super::environment::Variables;
use crate::Result;
use crate::placement::{PCI_ORDER, Pool, VISIBLE_GPUS};
use crate::wire::Report;

/// What a program's own variables say of GPUs.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    visible: Option<String>,
    has_pci_order: bool,
}

impl Offer {
    /// Takes the list out of `variables`, as each rank gets one of its own.
    pub fn take(variables: &mut Variables) -> Self {
        let visible = variables.remove(OsStr::new(VISIBLE_GPUS));
        let order = variables.get(OsStr::new(PCI_ORDER.0));
        let has_pci_order = order.is_some_and(|order| order == PCI_ORDER.1);
        // A list that is made here never counts in another order.
        if visible.is_none() && !has_pci_order {
            variables.remove(OsStr::new(PCI_ORDER.0));
        }
        Self { visible: visible.map(|list| list.display().to_string()), has_pci_order }
    }
}

/// A rank's list of GPUs.
#[derive(Clone, Default)]
pub struct Grant {
    pub list: String,
    needs_pci_order: bool,
}

impl Grant {
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        [(VISIBLE_GPUS, &*self.list)].into_iter().chain(self.needs_pci_order.then_some(PCI_ORDER))
    }
}

impl Daemon {
    /// For each rank, given by its program's offer and its processors, `each` GPUs.
    pub(super) fn grant_gpus(
        &mut self,
        ranks: &[(&Offer, &[usize])],
        each: usize,
    ) -> Result<Vec<Grant>> {
        let present = ferry_hardware::gpus(Path::new("/"));
        let mut sharing = BTreeMap::<_, Vec<_>>::new();
        ranks
            .iter()
            .zip(0..)
            .for_each(|((offer, _), at)| sharing.entry(offer).or_default().push(at));
        let mut grants = vec![Grant::default(); ranks.len()];
        for (offer, members) in sharing {
            let pool = Pool::new(&present, offer.visible.as_deref(), offer.has_pci_order)
                .map_err(|cause| format!("-gpus-per-proc: {cause}"))?;
            if pool.count() < each {
                let text = format!("-gpus-per-proc {each}: a host has only {}", pool.count());
                self.reports.push(Report::Warning(text));
            }
            let processors: Vec<_> = members.iter().map(|&member| ranks[member].1).collect();
            for (member, list) in members.into_iter().zip(pool.deal(&processors, each)) {
                grants[member] =
                    Grant { list, needs_pci_order: pool.needs_pci_order && !offer.has_pci_order };
            }
        }
        Ok(grants)
    }
}
