//! `ferry_top`: what each rank of a running job is doing. The job's `mpiexec` makes the table.

mod jobs;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use ferry_bootstrap::protocol::View;
use lexopt::prelude::*;

const HELP: &str = "\
Usage: ferry_top [--once] [--lines N] [--stacks] [PID]

Examples
  ferry_top               what each rank of your job is doing, every second
  ferry_top --once 4711   the same, once, for the mpiexec with this process id

Run it as the job's user, on the host of mpiexec; under srun, on that of rank 0.
  PID          the process id of mpiexec; needed only to choose among your jobs
  --stacks     print the stacks of all ranks once, folded into a tree
  --once       print the table once; the default if the output is no terminal
  --lines N    fold ranks to fit N lines (default: the terminal's, or 64)
  -h, --help   show this text

STATE      waiting    blocked in the call, for the time under FOR
           polling    in a loop of calls, such as MPI_Test, that find nothing
           working    making calls that succeed
           computing, sleeping, stopped
                      in no call; the figures are the last that the rank gave
RECVS      receives that are posted and have no message yet
UNMATCHED  messages that have arrived and have no receive yet
SENDS      sends that are not complete
SENT       data sent since the start
PID        the rank's process id on its host
";

const INTERVAL: Duration = Duration::from_secs(1);
const LINES: usize = 64;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            _ = writeln!(io::stderr(), "ferry_top: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let (mut is_live, mut lines, mut process) = (io::stdout().is_terminal(), None, None);
    let mut wants_stacks = false;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("once") => is_live = false,
            Long("stacks") => wants_stacks = true,
            Long("lines") => lines = Some(parser.value()?.parse()?),
            Short('h') | Long("help") => return Ok(io::stdout().write_all(HELP.as_bytes())?),
            Value(id) if process.is_none() => process = Some(id.parse()?),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    let job = jobs::attach(process)?;
    let table = |usual: usize| View::Table { lines: lines.unwrap_or(usual).max(1) };
    if !is_live || wants_stacks {
        let text = job.show(if wants_stacks { View::Stacks } else { table(LINES) })?;
        return Ok(io::stdout().write_all(text.ok_or("the job has ended")?.as_bytes())?);
    }
    loop {
        let (height, width) = terminal_size();
        let Some(table) = job.show(table(height.saturating_sub(4)))? else {
            return Ok(writeln!(io::stdout(), "The job has ended.")?);
        };
        let fit = |line: &str| line.chars().take(width).chain(['\n']).collect::<String>();
        let screen: String = [&*job.title].into_iter().chain(table.lines()).map(fit).collect();
        io::stdout().write_all(format!("{CLEAR_SCREEN}{screen}").as_bytes())?;
        std::thread::sleep(INTERVAL);
    }
}

/// Lines and columns.
fn terminal_size() -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 0);
    size.map_or((24, 80), |size| (size.ws_row.into(), size.ws_col.into()))
}
