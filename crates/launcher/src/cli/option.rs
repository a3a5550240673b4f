//! Reads an option and its values.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::table::{self, Treatment};
use super::{Options, Parser, Readers};
use crate::head::Destination;
use crate::placement::MAX_RANKS;
use crate::wire::Stream;
use crate::{Result, hosts};

const MAP_BY_FILE: &str = "rankfile:file=";

impl Parser {
    pub(super) fn read_option(&mut self, word: &OsStr) -> Result<()> {
        let (option, attached) = split_assignment(word);
        self.attached = attached;
        let option = option.to_string_lossy();
        let mut name = option.trim_start_matches('-');
        if let Some(count) = name.strip_prefix('n').filter(|rest| rest.parse::<u32>().is_ok()) {
            (name, self.attached) = ("n", Some(count.into()));
        }
        let known = table::find(name)
            .ok_or_else(|| format!("unknown option {option}; `--help all` lists the options"))?;
        let outcome = match known.treatment {
            Treatment::Honoured(_, effect) => effect(self, name),
            Treatment::Refused(remedy) => Err(format!("Ferry MPI lacks this option; {remedy}")),
            Treatment::Needless | Treatment::Unheeded => {
                known.values.split_whitespace().try_for_each(|_| self.value().map(drop))
            }
        };
        outcome.map_err(|problem| format!("{option}: {problem}"))?;
        if let Treatment::Unheeded = known.treatment {
            self.warn_of_no_effect(name);
        }
        self.attached.take().map_or(Ok(()), |_| Err(format!("{option} takes no value")))
    }

    pub(super) fn pass_variable(&mut self) -> Result<()> {
        let (name, value) = split_assignment(&self.value()?);
        match value.or_else(|| env::var_os(&name)) {
            // Open MPI gives the variables of the first program to all.
            Some(value) => self.add_variable(self.options.sections.is_empty(), name, value),
            None => Ok(()),
        }
    }

    pub(super) fn extend_variable(&mut self, option: &str) -> Result<()> {
        let (name, added) = (self.text()?, self.value()?);
        let with_separator = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let (name, separator) = with_separator.unwrap_or((&name, ":"));
        let given = self.options.variables.iter().rfind(|(given, _)| given == name);
        let old = given.map(|(_, value)| value.clone()).or_else(|| env::var_os(name));
        let mut parts: Vec<_> = old.into_iter().filter(|old| !old.is_empty()).collect();
        parts.insert(if option == "prepend-env" { 0 } else { parts.len() }, added);
        let value = parts.join(OsStr::new(separator));
        self.add_variable(self.options.sections.is_empty(), name.into(), value)
    }

    pub(super) fn set_variable(&mut self, option: &str) -> Result<()> {
        let (name, value) = split_assignment(&self.value()?);
        let value = value.map_or_else(|| self.value(), Ok)?;
        self.add_variable(option == "genv", name, value)
    }

    pub(super) fn pass_variables(&mut self) -> Result<()> {
        let names = self.text()?;
        let set = names.split(',').filter_map(|name| Some((name.into(), env::var_os(name)?)));
        self.options.variables.extend(set);
        Ok(())
    }

    fn add_variable(&mut self, is_for_all: bool, name: OsString, value: OsString) -> Result<()> {
        if name.is_empty() {
            return Err("the variable has no name".into());
        }
        if is_for_all { &mut self.options.variables } else { &mut self.section.program.variables }
            .push((name, value));
        Ok(())
    }

    pub(super) fn map_by(&mut self) -> Result<()> {
        let policy = self.text()?;
        match policy.split_at_checked(MAP_BY_FILE.len()) {
            Some((start, file)) if start.eq_ignore_ascii_case(MAP_BY_FILE) => {
                self.options.placement.rank_file = Some(file.into())
            }
            _ => self.options.placement.map_by = Some(policy),
        }
        Ok(())
    }

    pub(super) fn display(&mut self) -> Result<()> {
        for word in self.text()?.to_ascii_lowercase().split(',') {
            match word {
                "map" | "bind" | "binding" | "bindings" => self.options.placement.report = true,
                _ => self.warn_of_no_effect(&format!("display {word}")),
            }
        }
        Ok(())
    }

    pub(super) fn choose_readers(&mut self) -> Result<()> {
        let text = self.text()?;
        self.options.readers =
            match &*text.to_ascii_lowercase() {
                "all" => Readers::All,
                "none" => Readers::Listed(Vec::new()),
                list => Readers::Listed(parse_ranks(list).ok_or_else(|| {
                    format!("{text:?} is not `all`, `none` or ranks such as 0,2-4")
                })?),
            };
        Ok(())
    }

    /// Intel MPI's `-gdb` has no value, and means all ranks.
    pub(super) fn debug_ranks(&mut self) -> Result<()> {
        let next = self.words.front().and_then(|word| word.to_str());
        let is_value = |word: &str| word.eq_ignore_ascii_case("all") || parse_ranks(word).is_some();
        if self.attached.is_none() && !next.is_some_and(is_value) {
            self.attached = Some("all".into());
        }
        self.choose_readers()?;
        let Options { readers, tags, are_readers_debugged, .. } = &mut self.options;
        let is_one = matches!(readers, Readers::Listed(ranges) if ranges.iter().cloned().flatten().nth(1).is_none());
        if !is_one && !tags.any() {
            tags.pattern = "[%r] ".into();
        }
        *are_readers_debugged = true;
        Ok(())
    }

    /// Each rank reads the file, perhaps in another folder.
    pub(super) fn replay(&mut self) -> Result<()> {
        let path = std::path::absolute(self.value()?).map_err(|error| error.to_string())?;
        self.set("mpi_replay", &path.to_string_lossy());
        Ok(())
    }

    pub(super) fn write_to_pattern(&mut self, stream: Stream) -> Result<()> {
        self.options.destinations[stream as usize] = Some(Destination::Pattern(self.text()?));
        Ok(())
    }

    /// Open MPI 5's `--output`: directives between commas, each with qualifiers after colons.
    pub(super) fn output(&mut self) -> Result<()> {
        let (text, mut copies) = (self.text()?, None);
        for word in text.split([',', ':']).filter(|word| !word.is_empty()) {
            let (key, name) = word.split_once('=').unwrap_or((word, ""));
            let options = &mut self.options;
            match (&*key.to_ascii_lowercase(), name.is_empty()) {
                ("tag" | "tag-detailed" | "tag-fullname", true) => {
                    options.tags.rank_and_stream = true
                }
                ("rank", true) => options.tags.pattern = "[%r] ".into(),
                ("timestamp", true) => options.tags.time = true,
                ("merge" | "merge-stderr-to-stdout", true) => options.merge_streams = true,
                // Unfinished lines are passed on after a moment anyway.
                ("raw", true) => {}
                (choice @ ("copy" | "nocopy"), true) => copies = Some(choice == "copy"),
                (kind @ ("dir" | "directory" | "file" | "filename"), false) => {
                    let make =
                        if kind.starts_with('d') { Destination::Folder } else { Destination::Stem };
                    options.destinations = [(); 2].map(|()| Some(make(name.into())));
                    copies.get_or_insert(true);
                }
                _ => {
                    return Err(format!(
                        "{word:?} is not one of tag, timestamp, merge, dir=FOLDER, file=NAME, raw and nocopy"
                    ));
                }
            }
        }
        self.options.shows_filed_output = copies.unwrap_or(self.options.shows_filed_output);
        Ok(())
    }

    pub(super) fn launcher(&mut self) -> Result<()> {
        let name = self.text()?;
        let agent = match name.as_str() {
            "fork" => return Ok(()),
            "slurm" => "srun",
            "pbs" | "pbsdsh" => "pbs_tmrsh",
            "lsf" => "blaunch",
            "sge" => "qrsh",
            command => command,
        };
        self.set("launch_agent", agent);
        Ok(())
    }

    /// With Hydra's `AUTO` every rank sees all of them.
    pub(super) fn gpus_per_rank(&mut self) -> Result<()> {
        self.attached = Some(self.value()?).filter(|value| !value.eq_ignore_ascii_case("auto"));
        self.options.gpus_per_rank = self.attached.is_some().then(|| self.count()).transpose()?;
        Ok(())
    }

    pub(super) fn universe_size(&mut self) -> Result<()> {
        let size = self.text()?;
        let is_default = ["SYSTEM", "INFINITE"].contains(&&*size.to_ascii_uppercase());
        self.set("launch_universe_size", if is_default { "0" } else { &size });
        Ok(())
    }

    fn warn_of_no_effect(&mut self, option: &str) {
        self.options.warnings.push(format!("--{option} has no effect in Ferry MPI"));
    }

    pub(super) fn parameter(&mut self, name: &str) -> Result<()> {
        let value = self.text()?;
        self.set(name, &value);
        Ok(())
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.options.parameters.push((name.into(), value.into()));
    }

    pub(super) fn hosts(&mut self) -> Result<Vec<hosts::Entry>> {
        hosts::parse_option(&self.text()?)
    }

    pub(super) fn count(&mut self) -> Result<u32> {
        let text = self.text()?;
        let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
        count.ok_or_else(|| format!("{text:?} is not a number from 1 to {MAX_RANKS}"))
    }

    pub(super) fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    pub(super) fn value(&mut self) -> Result<OsString> {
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

fn parse_ranks(list: &str) -> Option<Vec<std::ops::RangeInclusive<u32>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| !it.is_empty())
    };
    list.split(',').map(range).collect()
}
