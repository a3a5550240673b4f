//! `mpiexec` and its per-host daemon, which are one program.
//!
//! Every host runs a `node`: a `daemon` that looks after the local ranks, and a `tree` of links to
//! further hosts. Orders travel down the tree and reports up. At the root, in the process that the
//! user started, the `head` gives the orders and reads the reports; elsewhere a `parent` link
//! stands in for it. Links run over the launch agent's standard streams, so no port is opened. Only
//! where a scheduler gives daemons no such streams do they `call` back over TCP.
//!
//! The head's `observer` makes reports of what the ranks say. Under another launcher, a `watcher` has one instead.

mod call;
mod cli;
mod daemon;
mod head;
mod hosts;
mod link;
mod node;
mod observer;
mod parent;
mod placement;
mod profile;
mod respondent;
mod stacks;
mod system;
mod tree;
mod watcher;
mod wire;

use std::ffi::OsString;
use std::io::{self, Write};

use ferry_bootstrap::Shortage;

use crate::cli::Command;
pub use crate::cli::reference;
use crate::system::signals::Signals;

/// A failure is a sentence for the user.
type Result<T, E = String> = std::result::Result<T, E>;

/// Runs `mpiexec` with its own name and these arguments, and gives its exit status.
pub fn main(mut words: impl Iterator<Item = OsString>) -> u8 {
    let called = std::path::PathBuf::from(words.next().unwrap_or_default());
    run(&called.file_name().unwrap_or_default().to_string_lossy(), words.collect()).unwrap_or_else(
        |message| {
            let _ = writeln!(io::stderr(), "mpiexec: {message}");
            1
        },
    )
}

fn run(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    system::open_standard_streams().or_say("cannot open /dev/null")?;
    let take_signals = || Signals::take_over().or_say("cannot watch for signals");
    match cli::parse(name, arguments)? {
        Command::Print(text) => {
            io::stdout().write_all(text.as_bytes()).or_say("cannot print").map(|()| 0)
        }
        Command::Daemon => node::run(take_signals()?, &mut parent::Parent::greet()?).map(|()| 0),
        Command::CallingDaemon(words) => {
            let mut parent = parent::Parent::greet_on(call::await_parent(&words)?)?;
            node::run(take_signals()?, &mut parent).map(|()| 0)
        }
        Command::Watcher(command) => watcher::run(&command).map(|()| 0),
        Command::Run(options, settings) => {
            let mut head = head::Head::new(*options, settings)?;
            node::run(take_signals()?, &mut head)?;
            for warning in head.write_files()? {
                let _ = writeln!(io::stderr(), "mpiexec: warning: {warning}");
            }
            Ok(head.status())
        }
    }
}

/// Turns a system error into a sentence.
trait OrSay<T> {
    fn or_say(self, what: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> OrSay<T> for Result<T, E> {
    fn or_say(self, what: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| Shortage::explain(format!("{what}: {}", error.into())))
    }
}
