//! What each option does.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Parser, idle, initial_errhandler};
use crate::placement::MAX_RANKS;
use crate::wire::Stream;
use crate::{Result, hosts};

const MAP_BY_FILE: &str = "rankfile:file=";

impl Parser {
    pub(super) fn read_option(&mut self, word: &OsStr) -> Result<()> {
        let (option, attached) = split_assignment(word);
        self.attached = attached;
        let option = option.to_string_lossy();
        let name = option.trim_start_matches('-');
        let groups = [
            Self::program_option,
            Self::host_option,
            Self::placement_option,
            Self::stream_option,
            Self::job_option,
            Self::idle_option,
        ];
        for group in groups {
            if group(self, name).map_err(|problem| format!("{option}: {problem}"))? {
                return self
                    .attached
                    .take()
                    .map_or(Ok(()), |_| Err(format!("{option} takes no value")));
            }
        }
        Err(format!("unknown option {option}; `--help all` lists the options"))
    }

    fn program_option(&mut self, name: &str) -> Result<bool> {
        match name {
            "n" | "np" | "c" => self.section.ranks = Some(self.count()?),
            _ if name.strip_prefix('n').is_some_and(|digits| digits.parse::<u32>().is_ok()) => {
                self.attached = Some(name[1..].into());
                self.section.ranks = Some(self.count()?);
            }
            "wdir" | "wd" => self.section.program.folder = Some(self.value()?),
            "gwdir" => self.options.folder = Some(self.value()?),
            "path" => self.section.program.search = Some(self.value()?),
            "x" => {
                let (name, value) = split_assignment(&self.value()?);
                let variable = value
                    .or_else(|| env::var_os(&name))
                    .map(|value| checked_variable(name, value))
                    .transpose()?;
                // Open MPI gives the variables of the first program to all.
                let is_first = self.options.sections.is_empty();
                if is_first {
                    &mut self.options.variables
                } else {
                    &mut self.section.program.variables
                }
                .extend(variable);
            }
            "env" | "genv" => {
                let (variable, value) = split_assignment(&self.value()?);
                let variable = checked_variable(variable, value.map_or_else(|| self.value(), Ok)?)?;
                if name == "genv" {
                    &mut self.options.variables
                } else {
                    &mut self.section.program.variables
                }
                .push(variable);
            }
            "envlist" | "genvlist" => {
                let names = self.text()?;
                self.options.variables.extend(
                    names.split(',').filter_map(|name| Some((name.into(), env::var_os(name)?))),
                );
            }
            "envall" | "genvall" => self.options.inherit = true,
            "envnone" | "genvnone" => self.options.inherit = false,
            "configfile" | "app" => self.read_programs_file()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn host_option(&mut self, name: &str) -> Result<bool> {
        match name {
            "H" | "host" => {
                let entries = hosts::parse_option(&self.text()?)?;
                self.section.hosts.listed.extend(entries);
            }
            "hosts" => self.options.hosts.listed = hosts::parse_option(&self.text()?)?,
            "hostfile" | "machinefile" | "f" | "default-hostfile" => {
                self.section.hosts.file = Some(self.value()?.into())
            }
            "prefix" => self.options.prefix = Some(self.value()?),
            "launcher-exec" | "bootstrap-exec" => self.parameter("launch_agent")?,
            "launcher" | "bootstrap" => match self.text()?.as_str() {
                "fork" => {}
                agent => self.set("launch_agent", if agent == "slurm" { "srun" } else { agent }),
            },
            "iface" => self.parameter("btl_tcp_if_include")?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn placement_option(&mut self, name: &str) -> Result<bool> {
        match name {
            "map-by" => {
                let policy = self.text()?;
                match policy.split_at_checked(MAP_BY_FILE.len()) {
                    Some((start, file)) if start.eq_ignore_ascii_case(MAP_BY_FILE) => {
                        self.options.placement.rank_file = Some(file.into())
                    }
                    _ => self.options.placement.map_by = Some(policy),
                }
            }
            "rf" | "rankfile" => self.options.placement.rank_file = Some(self.value()?.into()),
            "ppr" => self.options.placement.map_by = Some(format!("ppr:{}", self.text()?)),
            "rank-by" => self.options.placement.rank_by = Some(self.text()?),
            "bind-to" | "binding" => self.options.placement.bind_to = Some(self.text()?),
            "N" | "ppn" | "npernode" | "perhost" => {
                self.options.placement.per_host = Some(self.count()?)
            }
            "pernode" => self.options.placement.per_host = Some(1),
            "npersocket" => {
                self.options.placement.map_by = Some(format!("ppr:{}:socket", self.count()?))
            }
            "bynode" | "byslot" | "bysocket" | "bycore" => {
                self.options.placement.map_by = Some(name[2..].into())
            }
            "rr" => self.options.placement.map_by = Some("node".into()),
            "bind-to-core" | "bind-to-socket" | "bind-to-none" => {
                self.options.placement.bind_to = Some(name[8..].into())
            }
            "cpus-per-proc" | "cpus-per-rank" => {
                self.options.placement.cores_per_rank = Some(self.count()?)
            }
            "cpu-set" | "cpu-list" => self.options.placement.processors = Some(self.text()?),
            "use-hwthread-cpus" => self.options.placement.threads_are_cores = true,
            "nooversubscribe" => self.options.placement.never_oversubscribe = true,
            "nolocal" | "skip-launch-node" => self.options.placement.not_here = true,
            "report-bindings" | "display-map" | "print-rank-map" => {
                self.options.placement.report = true
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn job_option(&mut self, name: &str) -> Result<bool> {
        match name {
            "mca" | "gmca" | "omca" | "prtemca" => {
                let (name, value) = (self.text()?, self.text()?);
                self.set(&name, &value);
                self.section.parameters.push((name, value));
            }
            "tune" | "am" => self.parameter("mca_base_param_files")?,
            "timeout" => self.parameter("launch_timeout")?,
            "usize" => {
                let size = self.text()?;
                let is_default = ["SYSTEM", "INFINITE"].contains(&&*size.to_ascii_uppercase());
                self.set("launch_universe_size", if is_default { "0" } else { &size });
            }
            "initial-errhandler" => {
                let variable = initial_errhandler(&self.text()?)?;
                self.section.program.variables.push(variable);
            }
            "explain" => self.set("mpi_explain", "1"),
            "check" => self.set("mpi_check", "1"),
            "profile" => self.parameter("mpi_profile")?,
            "trace" => self.parameter("mpi_trace")?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn stream_option(&mut self, name: &str) -> Result<bool> {
        match name {
            "tag-output" => self.options.tags.rank_and_stream = true,
            "timestamp-output" => self.options.tags.time = true,
            "l" | "prepend-rank" => self.options.tags.pattern = "[%r] ".into(),
            "prepend-pattern" => self.options.tags.pattern = self.text()?,
            "outfile-pattern" | "outfile" => {
                self.options.file_patterns[Stream::Out as usize] = Some(self.text()?)
            }
            "errfile-pattern" | "errfile" => {
                self.options.file_patterns[Stream::Error as usize] = Some(self.text()?)
            }
            "output" => {
                for word in self.text()?.to_ascii_lowercase().split(',') {
                    match word {
                        "tag" => self.options.tags.rank_and_stream = true,
                        "timestamp" => self.options.tags.time = true,
                        "merge" | "merge-stderr-to-stdout" => self.options.merge_streams = true,
                        _ => {
                            return Err(format!("{word:?} is not one of tag, timestamp and merge"));
                        }
                    }
                }
            }
            "output-filename" => self.options.output_stem = Some(self.value()?),
            "merge-stderr-to-stdout" => self.options.merge_streams = true,
            "stdin" => {
                let text = self.text()?;
                let rank = (text != "none").then(|| text.parse()).transpose();
                self.options.reader =
                    rank.map_err(|_| format!("{text:?} is neither a rank nor `none`"))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn idle_option(&mut self, name: &str) -> Result<bool> {
        let Some(idle) = idle::find(name) else { return Ok(false) };
        for _ in 0..idle.values {
            self.value()?;
        }
        if idle.warns {
            self.options.warnings.push(format!("--{name} has no effect in Ferry MPI"));
        }
        Ok(true)
    }

    /// Each line of the file is a program with its options, as if the lines stood between colons.
    fn read_programs_file(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err("only one such file can be read".into());
        }
        let text = hosts::read_text(Path::new(&self.value()?))?;
        let lines = text.lines().map(|line| {
            line.split_whitespace().take_while(|word| !word.starts_with('#')).collect::<Vec<_>>()
        });
        let words = lines.filter(|words| !words.is_empty()).collect::<Vec<_>>().join(&":");
        self.words.extend(words.into_iter().map(OsString::from));
        Ok(())
    }

    fn parameter(&mut self, name: &str) -> Result<()> {
        let value = self.text()?;
        self.set(name, &value);
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) {
        self.options.parameters.push((name.into(), value.into()));
    }

    fn count(&mut self) -> Result<u32> {
        let text = self.text()?;
        let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
        count.ok_or_else(|| format!("{text:?} is not a number from 1 to {MAX_RANKS}"))
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn value(&mut self) -> Result<OsString> {
        self.attached
            .take()
            .or_else(|| self.words.pop_front())
            .ok_or_else(|| "a value is missing".into())
    }
}

fn split_assignment(word: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = word
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(|part| OsStr::from_bytes(part).to_owned());
    (parts.next().unwrap_or_default(), parts.next())
}

fn checked_variable(name: OsString, value: OsString) -> Result<(OsString, OsString)> {
    if name.is_empty() { Err("the variable has no name".into()) } else { Ok((name, value)) }
}
