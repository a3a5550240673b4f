//! A reduction that stays in GPU memory. Any other is staged on the host, as one of scattered data is.

use super::Collective;
use super::schedule::Schedule;
use ferry_datatype::Operator;
use ferry_endpoint::Buffer;
use ferry_endpoint::device::{Reduction, Scratch};
use ferry_objects::Objects;

/// Below this size each step's launch and wait cost more than staging it all once.
const SMALLEST: usize = 256 << 10;

pub(super) struct OnDevice {
    pub reduction: Reduction,
    /// In place of the plan's scratch buffer, and of the room for an incoming operand.
    pub scratch: Buffer,
    pub operand: Buffer,
    _memory: Scratch,
}

impl OnDevice {
    pub(super) fn new(
        objects: &Objects,
        call: &Collective,
        schedule: &Schedule,
        operator: Operator,
    ) -> Option<Box<Self>> {
        let mut used = call.send.iter().chain(call.recv).filter(|it| !it.is_empty());
        let first = used.clone().next().filter(|_| schedule.bytes >= SMALLEST)?;
        used.all(Buffer::is_run_on_device).then_some(())?;
        let element = objects.datatype(call.reduction?.1).ok()?.uniform()?;
        let reduction = Reduction::find(operator, element)?;
        let scratch = schedule.scratch.next_multiple_of(256);
        let operand = schedule.bytes.max(schedule.scratch);
        let (memory, _memory) = first.scratch_beside(scratch + operand)?;
        let (scratch, operand) = (memory.slice(0, scratch), memory.slice(scratch, operand));
        Some(Box::new(Self { reduction, scratch, operand, _memory }))
    }
}
