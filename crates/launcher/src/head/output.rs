//! Sends what a rank wrote to the console or to its file.

use std::fs;
use std::path::Path;

use super::labels::Speaker;
use super::{Destination, Head};
use crate::wire::{RankId, Stream};
use crate::{OrSay, Result};

impl Head {
    /// No bytes mean that the stream has closed.
    pub(super) fn pass_output(&mut self, who: RankId, stream: Stream, bytes: &[u8]) {
        if let Err(message) = self.try_pass_output(who, stream, bytes) {
            self.fail(1, &message);
        }
    }

    fn try_pass_output(&mut self, who: RankId, stream: Stream, bytes: &[u8]) -> Result<()> {
        let (tag, file) = self.tag_and_file(who, stream);
        if let Some(file) = &file {
            self.files.add((who, stream), file, &tag, bytes)?;
        }
        match bytes {
            _ if file.is_some() && !self.shows_filed_output => {}
            [] => self.lines.close(who, stream, &mut self.console),
            _ => self.lines.add(who, stream, tag, bytes, &mut self.console),
        }
        Ok(())
    }

    fn tag_and_file(&self, who: RankId, stream: Stream) -> (String, Option<String>) {
        let world = self.worlds.get(&who.world);
        let (host_number, host_name) = world.map_or((0, ""), |world| world.host(who.rank));
        let (world_size, job_start) =
            (world.map_or(0, |world| world.roster.size()), self.started_at);
        let speaker = Speaker { who, stream, host_name, host_number, world_size, job_start };
        let destination = self.destinations[stream as usize].as_ref();
        (self.tags.of(&speaker), destination.map(|it| it.file_of(&speaker)))
    }

    /// Makes a world's files before it starts, so that a bad name does not end it hours later.
    pub(super) fn create_output_files(&mut self, world: u32, ranks: u32) -> Result<()> {
        for stream in [Stream::Out, Stream::Error] {
            let makes_folders = match self.destinations[stream as usize] {
                None => continue,
                Some(Destination::Pattern(_)) => false,
                Some(_) => true,
            };
            for who in (0..ranks).map(|rank| RankId { world, rank }) {
                let file = self.tag_and_file(who, stream).1.unwrap_or_default();
                if let Some(folder) = Path::new(&file).parent().filter(|_| makes_folders) {
                    fs::create_dir_all(folder).or_say(format_args!("cannot create {file}"))?;
                }
                self.files.add((who, stream), &file, "", &[])?;
            }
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
