//! Host files and `--host` lists, in Open MPI's and MPICH's syntax.

use std::fs::File;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use super::{Entry, MAX_HOSTS};
use crate::placement::MAX_RANKS;
use crate::{OrSay, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_NAME: usize = 255;

/// Reads a host file: one host on each line, as `NAME`, `NAME:N` or `NAME slots=N`.
pub fn read_file(path: &Path) -> Result<Vec<Entry>> {
    parse_file(&read_text(path)?)
        .map_err(|problem| format!("host file {}{problem}", path.display()))
}

/// Reads a small text file that a user wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.or_say(format_args!("cannot read {}", path.display()))? as u64 > MAX_FILE_BYTES {
        return Err(format!("{} is over the limit of {MAX_FILE_BYTES} bytes", path.display()));
    }
    if bytes.contains(&0) {
        return Err(format!(
            "{} is not UTF-8 text; if it is UTF-16, save it as UTF-8",
            path.display()
        ));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// The lines that say something, without their comments.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let bare = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(bare).filter(|(_, line)| !line.is_empty())
}

/// Reads `NAME[:N],...`.
pub fn parse_option(text: &str) -> Result<Vec<Entry>> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let parse = |word: &str| match word.strip_prefix('+').filter(|it| it.starts_with(['n', 'e'])) {
        Some(place) => parse_host(place).map(|it| Entry { name: format!("+{}", it.name), ..it }),
        None => parse_host(word),
    };
    let entries: Vec<_> = words.map(parse).collect::<Result<_>>()?;
    if entries.is_empty() { Err("no host is named".into()) } else { Ok(entries) }
}

fn parse_file(text: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (number, line) in numbered_lines(text) {
        entries.push(parse_line(line).map_err(|problem| format!(", line {number}: {problem}"))?);
    }
    match entries.len() {
        0 => Err(" names no host".into()),
        1..=MAX_HOSTS => Ok(entries),
        _ => Err(format!(" has over {MAX_HOSTS} hosts")),
    }
}

fn parse_line(line: &str) -> Result<Entry> {
    let close_up =
        |line: &str, sign| line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    let line = close_up(&close_up(line, "="), ":");
    let mut words = line.split_whitespace();
    let mut entry = parse_host(words.next().unwrap_or_default())?;
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "count" if entry.slots.is_none() => {
                entry.slots = Some(parse_count(value)?)
            }
            "slots" | "slot" | "cpu" | "count" => {
                return Err("the number of slots is given twice".into());
            }
            "max_slots" | "slots_max" => entry.most_ranks = Some(parse_count(value)?),
            "port" => {
                let port = value.parse().map_err(|_| format!("{} is not a port", excerpt(value)));
                entry.port = Some(port?);
            }
            "user" | "username" if is_name(value) => entry.name = format!("{value}@{}", entry.name),
            // MPICH's choice of interface: Ferry finds the working addresses itself.
            "ifhn" => {}
            _ => {
                return Err(format!(
                    "{} is not understood; write HOST, HOST:N or HOST slots=N",
                    excerpt(word)
                ));
            }
        }
    }
    Ok(Entry { slots: entry.slots.or(entry.most_ranks), ..entry })
}

fn parse_host(word: &str) -> Result<Entry> {
    let (name, count) = match word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => {
            (address, (!rest.is_empty()).then(|| rest.strip_prefix(':').unwrap_or(word)))
        }
        None if word.parse::<Ipv6Addr>().is_ok() => (word, None),
        None => word.split_once(':').map_or((word, None), |(name, count)| (name, Some(count))),
    };
    if !is_name(name) && name.parse::<Ipv6Addr>().is_err() {
        return Err(format!("{} is not a host name", excerpt(name)));
    }
    let is_whole = count.is_some_and(|count| count == "*" || count.eq_ignore_ascii_case("auto"));
    let slots = count.filter(|_| !is_whole).map(parse_count).transpose()?;
    Ok(Entry { is_whole, ..Entry::new(name, slots) })
}

/// A name goes to the launch agent as an argument, so it must not look like an option.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
}

pub(super) fn parse_count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|&count| count <= MAX_RANKS);
    count.ok_or_else(|| format!("{} is not a number of slots from 0 to {MAX_RANKS}", excerpt(text)))
}

fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<(String, Option<u32>)> {
        parse_file(text).unwrap().into_iter().map(|entry| (entry.name, entry.slots)).collect()
    }

    #[test]
    fn files_read_the_same_however_they_are_typed() {
        let clean = read("a slots=2\nb:3\nc\n");
        assert_eq!(clean, [("a".into(), Some(2)), ("b".into(), Some(3)), ("c".into(), None)]);
        for typed in [
            "a slots=2\r\nb:3\r\nc",
            "a slots=2\rb:3\rc\r",
            "# cluster\n\n\ta\tSLOTS = 2  max-slots=4 # fast\n b : 3 ifhn=10.0.0.2\n\nc \n",
            "a\u{a0}cpu=2\nb max_slots=3\nc\n",
        ] {
            assert_eq!(read(typed), clean, "{typed:?}");
        }
    }

    #[test]
    fn addresses_and_users_are_hosts() {
        let expected = [
            ("fd00::1".into(), None),
            ("fd00::2".into(), Some(4)),
            ("me@10.0.0.1".into(), Some(2)),
        ];
        assert_eq!(read("fd00::1\n[fd00::2]:4\n10.0.0.1:2 user=me"), expected);
    }

    #[test]
    fn a_bad_line_is_named() {
        for (line, cause) in [
            ("b slots=two", "\"two\" is not a number"),
            ("b:-1", "\"-1\" is not a number"),
            ("b:99999999999", "is not a number"),
            ("b 4", "\"4\" is not understood"),
            ("b:2 slots=3", "given twice"),
            ("-oProxyCommand=x", "is not a host name"),
            ("b;c", "is not a host name"),
        ] {
            let problem = parse_file(&format!("a\n\n{line}\n")).unwrap_err();
            assert!(problem.starts_with(", line 3: ") && problem.contains(cause), "{problem}");
        }
        assert_eq!(parse_file("# nothing\n").unwrap_err(), " names no host");
    }
}
