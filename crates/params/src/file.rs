//! Reads a parameter file: `name = value` lines and `#` comments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::load::Assignment;
use crate::{Origin, Problem};

const MAX_BYTES: u64 = 1 << 20;
const MAX_SETTINGS: usize = 1000;

/// Each line that is not blank or a comment, or what is wrong with it.
pub(crate) fn read(path: &Path) -> io::Result<Vec<Result<Assignment, Problem>>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    parse(&String::from_utf8_lossy(&bytes), path)
}

pub(crate) fn parse(content: &str, path: &Path) -> io::Result<Vec<Result<Assignment, Problem>>> {
    if content.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let lines = content.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let settings: Vec<_> = (1..)
        .zip(lines.map(without_comment))
        .filter(|(_, text)| !text.is_empty())
        .map(|(line, text)| assignment(text, Origin::File { path: path.to_owned(), line }))
        .collect();
    if settings.len() > MAX_SETTINGS {
        return Err(io::Error::other(format!("it has more than {MAX_SETTINGS} settings")));
    }
    Ok(settings)
}

/// A `#` starts a comment at the start of a line or after a space, outside quotes.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut previous) = (None, ' ');
    for (at, character) in line.char_indices() {
        match character {
            '#' if quote.is_none() && previous.is_whitespace() => return line[..at].trim(),
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
        previous = character;
    }
    line.trim()
}

fn assignment(line: &str, origin: Origin) -> Result<Assignment, Problem> {
    // Open MPI's tuning files hold the option as it is written on a command line.
    let parts = match line.strip_prefix("--mca").or_else(|| line.strip_prefix("-mca")) {
        Some(option) => option.trim_start().split_once(char::is_whitespace),
        None => line.split_once('='),
    };
    match parts {
        Some((name, text)) => Ok(Assignment {
            name: name.trim().to_owned(),
            text: unquoted(text.trim()).to_owned(),
            origin,
        }),
        None => Err(Problem {
            origin,
            message: format!(
                "expected NAME = VALUE, found \"{:.60}\" (ignored)",
                line.escape_debug().to_string()
            ),
        }),
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\'']
        .iter()
        .find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}
