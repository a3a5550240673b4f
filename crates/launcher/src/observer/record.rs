//! Writes the file of `--record`, and checks that of `--replay` before the job starts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ferry_bootstrap::choices::{self, MAGIC, VERSION};
use ferry_params::{Settings, observe};

use crate::{OrSay, Result};

pub struct Record {
    path: PathBuf,
    /// The first failure ends the writing.
    file: io::Result<BufWriter<File>>,
}

impl Record {
    /// `None` unless the parameters ask for one.
    pub fn create(settings: &Settings) -> Result<Option<Self>> {
        let [path, replayed] =
            [&observe::RECORD, &observe::REPLAY].map(|it| PathBuf::from(settings.get(it)));
        if !replayed.as_os_str().is_empty() {
            choices::Record::load(&replayed, None)?;
        }
        if path.as_os_str().is_empty() {
            return Ok(None);
        }
        let (name, identity) =
            (path.display(), |path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok());
        if identity(&path).is_some() && identity(&path) == identity(&replayed) {
            return Err(format!("cannot record to {name}, which is being replayed"));
        }
        // A forgotten name must not make the user's program the file.
        let mut start = Vec::new();
        if path.is_file() {
            _ = File::open(&path)
                .and_then(|old| old.take(MAGIC.len() as u64).read_to_end(&mut start));
        }
        let is_record = || start == MAGIC.as_bytes() || choices::Record::load(&path, None).is_ok();
        if !start.is_empty() && !is_record() {
            return Err(format!("cannot record to {name}, which exists and is no record"));
        }
        let file = File::create(&path).or_say(format_args!("cannot record to {name}"))?;
        let mut record = Self { path, file: Ok(BufWriter::new(file)) };
        record.add(&format!("{MAGIC} {VERSION}\n"));
        Ok(Some(record))
    }

    pub fn add(&mut self, lines: &str) {
        self.attempt(|file| file.write_all(lines.as_bytes()));
    }

    pub fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    pub fn finish(&mut self) -> Result<()> {
        self.flush();
        let failure = |error| format!("the record {} is not whole: {error}", self.path.display());
        self.file.as_ref().map(drop).map_err(failure)
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(write) {
            self.file = Err(error);
        }
    }
}
