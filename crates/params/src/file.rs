//! Reads a parameter file: `name = value` lines and `#` comments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::load::Assignment;
use crate::{Origin, Problem};

/// The name of an assignment that a file's `-x NAME=VALUE` makes.
pub const EXPORT: &str = "-x";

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
        .flat_map(|(line, text)| options_in(text).into_iter().map(move |text| (line, text)))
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

/// Open MPI's tuning files hold options as they are written on a command line, several on a line.
fn options_in(line: &str) -> Vec<&str> {
    let (mut starts, mut quote, mut previous) = (vec![0], None, '-');
    for (at, character) in line.char_indices().filter(|_| line.starts_with('-')) {
        match character {
            '-' if quote.is_none() && previous.is_whitespace() => {
                let word = line[at..].split_whitespace().next().unwrap_or_default();
                // The first word of a value is never an option, as in `--mca plm_rsh_args -x`.
                let words_before = line[starts[starts.len() - 1]..at].split_whitespace();
                let is_complete =
                    words_before.clone().count() > 2 || words_before.take(1).any(is_export);
                let next = line[at..].split_whitespace().nth(1);
                let exports = is_export(word) && next.is_some_and(|name| !name.starts_with('-'));
                if is_complete && (exports || ["-mca", "--mca"].contains(&word)) {
                    starts.push(at);
                }
            }
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
        previous = character;
    }
    starts.push(line.len());
    starts.windows(2).map(|ends| line[ends[0]..ends[1]].trim()).collect()
}

fn is_export(word: &str) -> bool {
    ["-x", "--x"].contains(&word)
}

fn assignment(line: &str, origin: Origin) -> Result<Assignment, Problem> {
    if let Some((_, variable)) = line.split_once(char::is_whitespace).filter(|it| is_export(it.0)) {
        let text = match unquoted(variable.trim()).split_once('=') {
            Some((name, value)) => format!("{}={}", name.trim(), unquoted(value.trim())),
            None => variable.trim().to_owned(),
        };
        return Ok(Assignment { name: EXPORT.into(), text, origin });
    }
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
