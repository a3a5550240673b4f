//! The communicators, groups, datatypes and operators that a rank holds handles to.
//!
//! Arguments that name them are checked here. Nothing here sends a message.

mod answers;
mod comm;
mod contexts;
mod group;
mod hints;
mod info;
mod op;
mod origin;
mod topology;
mod types;

pub use answers::{Answers, Posting, Question};
pub use comm::{CHECK_LANE, COLLECTIVE_LANE, Communicator, PARTITIONED_LANE, Recovery};
pub use contexts::{context_from, fresh_context};
pub use group::{Comparison, Group, GroupId};
pub use info::Info;
pub use op::{Op, OpId, UserFunction};
pub use origin::Origin;
pub use topology::{Edges, Graph, Grid, Topology, balance_dims};
pub use types::{TypeEntry, TypeId};

use ferry_endpoint::{CommId, PeerId, Table};

/// One rank's objects.
pub struct Objects {
    pub comms: Table<CommId, Communicator>,
    pub groups: Table<GroupId, Group>,
    pub types: Table<TypeId, TypeEntry>,
    pub ops: Table<OpId, Op>,
    me: PeerId,
    max_comms: usize,
    spare_types: ferry_datatype::Spares,
}

impl Objects {
    /// The predefined objects of rank `me` of `size`.
    pub fn new(settings: &ferry_params::Settings, me: PeerId, size: u32) -> Self {
        let (comms, mut groups) = (comm::predefined(me, size), Table::new());
        groups.insert(Group::EMPTY);
        let (types, ops) = (types::predefined(), op::predefined());
        let max_comms = settings.get(&ferry_params::pml::MAX_COMMUNICATORS);
        Self { comms, groups, types, ops, me, max_comms, spare_types: Default::default() }
    }
}
