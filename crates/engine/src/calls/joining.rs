//! Constructors for processes that share no communicator of just their own, and so draw the context
//! at random.

use super::meeting::meet;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_datatype::Operator;
use ferry_endpoint::{
    Buffer, CommId, Context, Destination, Envelope, PROC_NULL, PeerId, Receive, Result, Source,
    error,
};
use ferry_objects::{Group, context_from, fresh_context};

/// Where two leaders talk: a context and the tag there, and each one's name in it.
struct Bridge {
    comm: CommId,
    ours: Envelope,
    their_source: i32,
    peer: PeerId,
}

impl Entered<'_> {
    /// `MPI_Comm_create_group`: collective over `group` alone.
    pub fn create_group_comm(
        &mut self,
        parent: CommId,
        group: Group,
        tag: i32,
    ) -> Result<Option<CommId>> {
        let comm = self.comm(parent)?.expect_inter(false)?;
        comm.check_subgroup(&group)?;
        comm.destination(PROC_NULL, tag, 0)?;
        let (label, session) = (context_from([comm.context, tag as u64]), comm.session);
        self.comm_of_group(group, label, session, Some(parent))
    }

    /// `MPI_Comm_create_from_group`.
    pub fn comm_from_group(&mut self, group: Group, tag: &[u8]) -> Result<Option<CommId>> {
        self.comm_of_group(group, label_of(tag), None, None)
    }

    /// `MPI_Intercomm_create`. `via` is the peer communicator, which only the leader has, with the
    /// other leader's rank in it and the tag.
    pub fn create_intercomm(
        &mut self,
        local: CommId,
        leader: i32,
        via: Option<(CommId, i32, i32)>,
    ) -> Result<CommId> {
        self.comm(local)?.expect_inter(false)?.local.member(leader)?;
        let bridge = |engine: &Engine, (comm, rank, tag)| -> Result<Bridge> {
            let to = engine.comm(comm)?.destination(rank, tag, 0)?;
            let to = to.ok_or_else(|| error!(Rank, "the remote leader is MPI_PROC_NULL"))?;
            // A context of its own keeps the program's wildcard receives from taking the messages.
            let ours = Envelope { context: context_from([to.envelope.context]), ..to.envelope };
            Ok(Bridge { comm, ours, their_source: rank, peer: to.peer })
        };
        let bridge = via.map(|via| bridge(self, via)).transpose()?;
        self.join_groups(local, leader, bridge)
    }

    /// `MPI_Intercomm_create_from_groups`. Each side is a group and its leader.
    pub fn intercomm_from_groups(
        &mut self,
        ours: (Group, i32),
        theirs: (Group, i32),
        tag: &[u8],
    ) -> Result<Option<CommId>> {
        if ours.0.is_empty() || theirs.0.is_empty() {
            return Ok(None);
        }
        let (leader, peer) = (ours.0.member(ours.1)?, theirs.0.member(theirs.1)?);
        let mut names = [self.name_of(leader), self.name_of(peer)];
        let source = i32::from(names[0] > names[1]);
        names.sort_unstable();
        let envelope =
            Envelope { context: context_from([label_of(tag), names[0], names[1]]), source, tag: 0 };
        let bridge = Bridge { comm: CommId::SELF, ours: envelope, their_source: 1 - source, peer };
        let Some(context) = self.agree_on_context(&ours.0, label_of(tag), None)? else {
            return Ok(None);
        };
        let Some(local) = self.add_temporary_comm(context, ours.0) else { return Ok(None) };
        let joined =
            self.join_groups(local, ours.1, (leader == self.endpoint.me()).then_some(bridge));
        self.end_temporary_comm(local);
        joined.map(Some)
    }

    fn comm_of_group(
        &mut self,
        group: Group,
        label: Context,
        session: Option<u32>,
        parent: Option<CommId>,
    ) -> Result<Option<CommId>> {
        let Some(context) = self.agree_on_context(&group, label, parent)? else { return Ok(None) };
        self.add_comm(context, group, None, session)
    }

    /// The members meet in a context named after themselves and `label`. Calls that repeat both
    /// come one after the other, and their messages stay in order.
    fn agree_on_context(
        &mut self,
        group: &Group,
        label: Context,
        parent: Option<CommId>,
    ) -> Result<Option<Context>> {
        let meeting = context_from(group.iter().map(|peer| self.name_of(peer)).chain([label]));
        let Some(id) = self.add_temporary_comm(meeting, group.clone()) else { return Ok(None) };
        self.comms[id].recovery.serves = parent;
        let drawn = self.allreduce_words(id, [fresh_context() as i64], Operator::Bxor);
        self.end_temporary_comm(id);
        drawn.map(|[word]| Some(context_from([word as u64])))
    }

    fn end_temporary_comm(&mut self, id: CommId) {
        self.collectives.forget(id);
        self.remove_temporary_comm(id);
    }

    fn join_groups(&mut self, id: CommId, leader: i32, bridge: Option<Bridge>) -> Result<CommId> {
        // A leader speaks only once its whole group is there.
        let gathered = self.barrier(id);
        meet(self, id, leader, gathered, &mut |this, greeting| {
            this.swap(bridge.as_ref().expect("the leader has the bridge"), greeting)
        })
    }

    fn swap(&mut self, bridge: &Bridge, greeting: Vec<u8>) -> Result<Vec<u8>> {
        let &Bridge { comm, ours, their_source, peer } = bridge;
        let send = self.endpoint.start_send_owned(
            comm,
            Destination { peer, envelope: ours, signature: 0 },
            greeting,
        );
        let from = Source { peer: Some(peer), pattern: Envelope { source: their_source, ..ours } };
        let found = self.await_message(comm, from, |engine| engine.endpoint.find_message(&from));
        let status = found.inspect_err(|_| self.endpoint.detach(send))?;
        let mut answer = vec![0; status.bytes];
        // SAFETY: the receive ends before the vector is used again.
        let buffer = unsafe { Buffer::bytes(answer.as_mut_ptr(), answer.len()) };
        self.receive(comm, Receive::new(from, buffer)).into_result()?;
        self.wait(send).into_result()?;
        Ok(answer)
    }
}

fn label_of(tag: &[u8]) -> Context {
    context_from(tag.iter().map(|&byte| byte.into()))
}
