//! Sends what a rank wrote to the console or to its file.

use super::Head;
use super::labels::Speaker;
use crate::Result;
use crate::wire::{RankId, Stream};

impl Head {
    /// No bytes mean that the stream has closed.
    pub(super) fn pass_output(&mut self, who: RankId, stream: Stream, bytes: &[u8]) {
        if let Err(message) = self.try_pass_output(who, stream, bytes) {
            self.fail(1, &message);
        }
    }

    fn try_pass_output(&mut self, who: RankId, stream: Stream, bytes: &[u8]) -> Result<()> {
        let (host_number, host_name) =
            self.worlds.get(&who.world).map_or((0, ""), |world| world.host(who.rank));
        let speaker = Speaker { who, stream, host_name, host_number, job_start: self.started_at };
        let tag = self.tags.of(&speaker);
        match &self.file_patterns[stream as usize] {
            Some(pattern) => {
                self.files.add((who, stream), &speaker.expand(pattern), &tag, bytes)?
            }
            None if bytes.is_empty() => self.lines.close(who, stream, &mut self.console),
            None => self.lines.add(who, stream, tag, bytes, &mut self.console),
        }
        Ok(())
    }

    /// Makes a world's files before it starts, so that a bad name does not end it hours later.
    pub(super) fn create_output_files(&mut self, world: u32, ranks: u32) -> Result<()> {
        for stream in [Stream::Out, Stream::Error] {
            let ranks = if self.file_patterns[stream as usize].is_some() { ranks } else { 0 };
            (0..ranks)
                .try_for_each(|rank| self.try_pass_output(RankId { world, rank }, stream, &[]))?;
        }
        Ok(())
    }

    /// Lets out the unfinished lines of streams that will never be seen to close.
    pub(super) fn close_output(&mut self) {
        for (who, stream) in self.files.unfinished() {
            self.pass_output(who, stream, &[]);
        }
        self.lines.close_all(&mut self.console);
    }
}
