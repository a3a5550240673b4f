//! Sends what a rank wrote to the console or to its file.

use super::Head;
use super::labels::Speaker;
use crate::wire::{RankId, Stream};

impl Head {
    /// No bytes mean that the stream has closed.
    pub(super) fn pass_output(&mut self, who: RankId, stream: Stream, bytes: &[u8]) {
        let (host_number, host_name) =
            self.worlds.get(&who.world).map_or((0, ""), |world| world.host(who.rank));
        let speaker = Speaker { who, stream, host_name, host_number, job_start: self.started_at };
        let tag = self.tags.of(&speaker);
        match &self.file_patterns[stream as usize] {
            Some(pattern) => {
                let name = speaker.expand(pattern);
                if let Err(message) = self.files.add((who, stream), &name, &tag, bytes) {
                    self.fail(1, &message);
                }
            }
            None if bytes.is_empty() => self.lines.close(who, stream, &mut self.console),
            None => self.lines.add(who, stream, tag, bytes, &mut self.console),
        }
    }

    /// Lets out the unfinished lines of streams that will never be seen to close.
    pub(super) fn close_output(&mut self) {
        for (who, stream) in self.files.unfinished() {
            self.pass_output(who, stream, &[]);
        }
        self.lines.close_all(&mut self.console);
    }
}
