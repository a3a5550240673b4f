//! `-configfile`: each line is a program with its options, as if the lines stood between colons.

use std::ffi::OsString;
use std::path::Path;

use super::Parser;
use crate::{Result, hosts};

impl Parser {
    pub(super) fn read_programs_file(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err("only one such file can be read".into());
        }
        let path = self.value()?;
        // It may be a pipe, which a second reading of the command line would find empty.
        let words = match self.file_words.take() {
            Some(words) => words,
            None => words_of(&hosts::read_text(Path::new(&path))?),
        };
        self.words.extend(self.file_words.insert(words).iter().cloned());
        Ok(())
    }
}

fn words_of(text: &str) -> Vec<OsString> {
    let mut words: Vec<&str> = Vec::new();
    for line in text.lines().flat_map(|line| line.split('\r')) {
        let own = words.len();
        words.extend(line.split_whitespace().take_while(|word| !word.starts_with('#')));
        match words[own..].last().map(|last| last.strip_suffix('\\')) {
            Some(Some(rest)) => {
                words.pop();
                words.extend(Some(rest).filter(|rest| !rest.is_empty()));
            }
            Some(None) => words.push(":"),
            None => {}
        }
    }
    words.dedup_by(|next, last| *next == ":" && *last == ":");
    words.into_iter().skip_while(|&word| word == ":").map(OsString::from).collect()
}

#[test]
fn lines_read_the_same_however_they_are_typed() {
    let clean = words_of("-n 1 a b\n-n 2 c\n");
    assert_eq!(clean, ["-n", "1", "a", "b", ":", "-n", "2", "c", ":"]);
    for typed in [
        "# two\r\n\r\n-n 1\ta \\ \r\n  b # one\r\n-n 2 c",
        "-n 1 a\\\n# between\nb :\n: -n 2 c :\n",
        "-n 1 a b\r-n 2 c\r",
    ] {
        assert_eq!(words_of(typed), clean, "{typed:?}");
    }
}
