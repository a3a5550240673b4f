//! Where a communicator or a window comes from, which names it unless the program does.

use crate::{Communicator, Objects};
use ferry_bootstrap::stack::Site;
use ferry_diagnosis::Made;
use ferry_endpoint::CommId;
use smallvec::SmallVec;
use std::borrow::Cow;

/// How many generations a name counts. Earlier ones are left out.
const GENERATIONS: usize = 6;

#[derive(Default)]
pub struct Origin {
    call: &'static str,
    site: Site,
    /// The nearest communicator above it that has a name, or the call that made one from nothing.
    ancestor: Cow<'static, str>,
    /// From there down, how many the parent had made by then. It is the same on all ranks.
    path: SmallVec<[u32; GENERATIONS]>,
    is_cut: bool,
}

impl Origin {
    /// That of what `call` has just made as the `number`th of its kind from `parent`.
    #[inline]
    fn here(call: &'static str, parent: Option<(&Communicator, u64)>) -> Box<Self> {
        let mut new =
            Box::new(Self { call, site: Site::here(), ancestor: call.into(), ..Self::default() });
        let Some((parent, number)) = parent else { return new };
        match (&parent.origin, &*parent.name) {
            (Some(theirs), "") => {
                let is_full = theirs.path.len() == GENERATIONS;
                new.ancestor.clone_from(&theirs.ancestor);
                new.path.extend_from_slice(&theirs.path[usize::from(is_full)..]);
                new.is_cut = theirs.is_cut || is_full;
            }
            (None, "") => return new,
            (_, "MPI_COMM_WORLD") => new.ancestor = "MPI_COMM_WORLD".into(),
            (_, name) => new.ancestor = name.to_owned().into(),
        }
        new.path.push(number as u32);
        new
    }

    /// Such as `communicator 2.1 from MPI_COMM_WORLD`.
    pub fn title(&self, kind: &str) -> String {
        let numbers: Vec<_> = self.path.iter().map(u32::to_string).collect();
        match (numbers.join("."), if self.is_cut { "..." } else { "" }) {
            (path, _) if path.is_empty() => format!("the {kind} from {}", self.ancestor),
            (path, cut) => format!("{kind} {cut}{path} from {}", self.ancestor),
        }
    }

    /// The title with the call that made it. The place is a [mark](ferry_bootstrap::stack::mark).
    pub fn label(&self, kind: &str) -> String {
        format!("{} (made by {} at {})", self.title(kind), self.call, self.site)
    }

    pub fn made(&self) -> Made {
        Made { call: self.call.into(), stack: self.site.frames() }
    }
}

impl Objects {
    /// Notes that the program's `call`, which this thread is in, has made `new` from `parent`.
    #[inline]
    pub fn note_origin(&mut self, new: CommId, call: &'static str, parent: Option<CommId>) {
        let parent = parent.and_then(|id| self.comms.get(id));
        let origin = Origin::here(call, parent.map(|it| (it, it.children.max(1))));
        if let Some(comm) = self.comms.get_mut(new) {
            comm.origin = Some(origin);
        }
    }

    /// The origin of a window that `call` has made on `parent`.
    pub fn window_origin(&mut self, call: &'static str, parent: CommId) -> Option<Box<Origin>> {
        let parent = self.comms.get_mut(parent)?;
        parent.windows += 1;
        Some(Origin::here(call, Some((parent, parent.windows))))
    }
}
