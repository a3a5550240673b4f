//! The PMI wire protocol, on the socket that `PMI_FD` names.
//!
//! Servers of PMI-2, Slurm's among them, let the client choose the version, so version 1 serves
//! for both: lines of `name=value` words.

use std::env;
use std::fmt::Write;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use ferry_process::keep_from_forked_children;
use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{SendFlags, send};

use super::{Facts, Store};
use crate::abort::Aborter;
use crate::error::{Context, Error, Result};
use crate::protocol::Service;
use crate::text::Text;

const MAX_LINE: u64 = 1 << 20;

/// Bytes stored under one key: in hex they fit the smallest limit of known servers, 256.
const PIECE: usize = 120;
/// Ends a piece that another follows.
const MORE: char = '+';
/// Ends the last piece, which keeps even an empty value from being an empty word.
const LAST: char = '.';

pub(super) struct Pmi {
    socket: BufReader<UnixStream>,
    space: String,
}

/// Identifies the launch, if `PMI_FD` names an open socket.
pub(super) fn offered() -> Option<String> {
    // SAFETY: the number is not negative, and is only examined: a closed one gives an error.
    let status = fstat(unsafe { BorrowedFd::borrow_raw(descriptor()?) }).ok()?;
    (FileType::from_raw_mode(status.st_mode) == FileType::Socket)
        .then(|| format!("pmi:{}", status.st_ino))
}

fn descriptor() -> Option<RawFd> {
    env::var("PMI_FD").ok()?.parse().ok().filter(|&number| number >= 0)
}

impl Pmi {
    pub fn connect() -> Result<Self> {
        let descriptor = descriptor().ok_or_else(|| Error::Launcher("PMI_FD is not set".into()))?;
        // SAFETY: the launcher opened this socket for the MPI library, which takes it only once.
        let socket = unsafe { UnixStream::from_raw_fd(descriptor) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC).to("take the launcher's PMI socket")?;
        let mut pmi = Self { socket: BufReader::new(socket), space: String::new() };
        pmi.ask("cmd=init pmi_version=1 pmi_subversion=1")?;
        pmi.space = pmi.ask_for("cmd=get_my_kvsname", "kvsname")?;
        Ok(pmi)
    }

    fn lookup(&mut self, key: &str) -> Result<String> {
        self.ask_for(&format!("cmd=get kvsname={} key={key}", self.space), "value")
    }

    fn ask_for(&mut self, request: &str, name: &str) -> Result<String> {
        let answer = self.ask(request)?;
        field(&answer, name).map(String::from).ok_or_else(|| refusal(request, &answer))
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        self.tell(request)?;
        let mut answer = String::new();
        self.socket
            .by_ref()
            .take(MAX_LINE)
            .read_line(&mut answer)
            .to("hear from the launcher's PMI server")?;
        if answer.ends_with('\n') && field(&answer, "rc").is_none_or(|code| code == "0") {
            Ok(answer)
        } else {
            Err(refusal(request, &answer))
        }
    }

    fn tell(&mut self, request: &str) -> Result<()> {
        let line = format!("{request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.to("write to the launcher's PMI server")?..];
        }
        Ok(())
    }
}

impl Store for Pmi {
    fn facts(&mut self) -> Result<Facts> {
        let variable = |name| {
            let number = env::var(name).ok().and_then(|text| text.parse().ok());
            number.ok_or_else(|| {
                Error::Launcher(format!("the launcher set PMI_FD but no number in {name}"))
            })
        };
        Ok(Facts {
            rank: variable("PMI_RANK")?,
            size: variable("PMI_SIZE")?,
            // Launchers that do not know these two answer -1.
            app_number: self.ask_for("cmd=get_appnum", "appnum")?.parse().unwrap_or(0),
            universe_size: self.ask_for("cmd=get_universe_size", "size")?.parse().unwrap_or(0),
        })
    }

    fn neighbours(&mut self, facts: &Facts) -> Option<Vec<u32>> {
        let nodes = parse_mapping(&self.lookup("PMI_process_mapping").ok()?, facts.size as usize)?;
        Some(
            (0..facts.size)
                .filter(|&it| nodes[it as usize] == nodes[facts.rank as usize])
                .collect(),
        )
    }

    fn put(&mut self, rank: u32, key: &str, value: &[u8]) -> Result<()> {
        let last = value.len().saturating_sub(1) / PIECE;
        for index in 0..=last {
            let piece = hex::encode(&value[index * PIECE..value.len().min((index + 1) * PIECE)]);
            let end = if index == last { LAST } else { MORE };
            self.ask(&format!(
                "cmd=put kvsname={} key=ferry-{key}-{rank}-{index} value={piece}{end}",
                self.space
            ))?;
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        self.ask("cmd=barrier_in").map(drop)
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let mut digits = String::new();
        for index in 0.. {
            digits += &self.lookup(&format!("ferry-{key}-{rank}-{index}"))?;
            if digits.pop() != Some(MORE) {
                break;
            }
        }
        hex::decode(digits).map_err(|_| {
            Error::Launcher(format!("the launcher's store damaged the {key} of rank {rank}"))
        })
    }

    fn aborter(&mut self) -> Result<Aborter> {
        keep_from_forked_children(self.socket.get_ref().as_fd());
        let socket = self.socket.get_ref().as_raw_fd();
        Ok(Box::new(move |status| {
            let mut room = [0; 32];
            let mut line = Text::new(&mut room);
            _ = writeln!(line, "cmd=abort exitcode={status}");
            // SAFETY: the connection stays open until the process exits.
            let socket = unsafe { BorrowedFd::borrow_raw(socket) };
            _ = send(socket, line.as_str().as_bytes(), SendFlags::NOSIGNAL);
        }))
    }

    /// A name goes in hex, since it may hold blanks. A port that Ferry made has none.
    fn serve(&mut self, service: &Service) -> Result<String> {
        match service {
            Service::Publish { name, port } if port.bytes().all(|byte| byte.is_ascii_graphic()) => {
                self.ask(&format!("cmd=publish_name service={} port={port}", hex::encode(name)))
            }
            Service::Unpublish { name } => {
                self.ask(&format!("cmd=unpublish_name service={}", hex::encode(name)))
            }
            Service::LookUp { name } => {
                self.ask_for(&format!("cmd=lookup_name service={}", hex::encode(name)), "port")
            }
            _ => Err(Error::Launcher(
                "this launcher takes only port names made by MPI_Open_port".into(),
            )),
        }
    }

    fn finalize(&mut self) {
        let _ = self.ask("cmd=finalize");
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// Names only the command, because a request may hold the job's secret.
fn refusal(request: &str, answer: &str) -> Error {
    let command = field(request, "cmd").unwrap_or_default();
    Error::Launcher(format!(
        "the launcher's PMI server answered `{command}` with {:?}",
        answer.trim_end()
    ))
}

/// Reads `(vector,(FIRST_NODE,NODES,RANKS_EACH),...)`, whose blocks repeat until all ranks are placed.
fn parse_mapping(mapping: &str, size: usize) -> Option<Vec<u32>> {
    let words =
        mapping.strip_prefix("(vector,")?.split(['(', ')', ',']).filter(|word| !word.is_empty());
    let numbers: Vec<u32> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let (blocks, []) = numbers.as_chunks() else { return None };
    let once = blocks.iter().filter(|[_, _, each]| *each > 0).flat_map(|&[first, nodes, each]| {
        (first..first.saturating_add(nodes))
            .flat_map(move |node| std::iter::repeat_n(node, each as usize))
    });
    let nodes: Vec<u32> = once.cycle().take(size).collect();
    (nodes.len() == size).then_some(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_expand_and_repeat() {
        assert_eq!(parse_mapping("(vector,(0,2,2),(2,1,1))", 5), Some(vec![0, 0, 1, 1, 2]));
        assert_eq!(parse_mapping("(vector,(0,2,1))", 5), Some(vec![0, 1, 0, 1, 0]));
        for broken in [
            "",
            "(vector,)",
            "(vector,(0,1))",
            "(vector,(0,0,4))",
            "(vector,(0,4000000000,0))",
            "(vector,(a,1,1))",
        ] {
            assert_eq!(parse_mapping(broken, 2), None, "{broken}");
        }
    }
}
