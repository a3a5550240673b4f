//! Reads `--map-by`, `--rank-by` and `--bind-to`, in Open MPI's and MPICH's spellings.

use std::path::PathBuf;

use ferry_hardware::{Resource, parse_list};

use super::bind::{Binding, Target};
use super::map::{Mapping, Order};
use super::rank_file;
use crate::Result;
use crate::hosts::Entry;

/// The placement options as they were typed.
#[derive(Default)]
pub struct Wishes {
    pub map_by: Option<String>,
    pub rank_by: Option<String>,
    pub bind_to: Option<String>,
    pub rank_file: Option<PathBuf>,
    pub per_host: Option<u32>,
    pub cores_per_rank: Option<u32>,
    pub processors: Option<String>,
    pub threads_are_cores: bool,
    pub may_overload: bool,
    pub never_oversubscribe: bool,
    pub not_here: bool,
    pub report: bool,
}

/// Modifiers that ask for what Ferry does anyway.
const IMPLIED: [&str; 7] =
    ["oversubscribe", "if-supported", "span", "corecpus", "inherit", "noinherit", "ordered"];

impl Wishes {
    /// The policies, with the parameters' values for the options that were not given.
    pub fn resolve(&mut self, map_by: &str, bind_to: &str) -> Result<(Mapping, Binding)> {
        let mut mapping = Mapping {
            quota: self.per_host.map(|ranks| (ranks, Resource::Machine)),
            ..Mapping::default()
        };
        let mut binding = Binding::default();

        let text = self.map_by.as_deref().unwrap_or(map_by).to_ascii_lowercase();
        let listed = take_processor_list(&text)
            .and_then(|(rest, listed)| {
                self.read_map_by(&rest, &mut mapping, &mut binding).map(|()| listed)
            })
            .map_err(|problem| format!("--map-by {text}: {problem}"))?;
        let text = self.bind_to.as_deref().unwrap_or(bind_to).to_ascii_lowercase();
        self.read_bind_to(&text, &mut binding)
            .map_err(|problem| format!("--bind-to {text}: {problem}"))?;
        if let Some(text) = self.rank_by.as_deref().map(str::to_ascii_lowercase) {
            read_rank_by(&text, &mut mapping, &mut binding)
                .map_err(|problem| format!("--rank-by {text}: {problem}"))?;
        }
        if let Some(text) = &self.processors {
            binding.within = Some(parse_processors(text)?);
        }
        if let Some(sets) = listed.filter(|_| binding.target != Target::Nothing) {
            binding.target = Target::Listed(sets);
        }
        (binding.report, binding.may_overload) = (self.report, self.may_overload);
        binding.cores_per_rank = self.cores_per_rank;
        binding.threads_are_cores = self.threads_are_cores;
        mapping.never_oversubscribe = self.never_oversubscribe;
        mapping.slot = (
            if self.threads_are_cores { Resource::Thread } else { Resource::Core },
            self.cores_per_rank.unwrap_or(1),
        );
        Ok((mapping, binding))
    }

    /// If there is a rank file, puts it in the place of the policies, and gives each rank's host.
    pub fn follow_rank_file(
        &self,
        offered: &[Entry],
        mapping: &mut Mapping,
        binding: &mut Binding,
    ) -> Result<Option<Vec<Entry>>> {
        let Some(path) = &self.rank_file else { return Ok(None) };
        let (hosts, cores) = rank_file::read(path, offered)?;
        *mapping = Mapping { sequential: true, ..Mapping::default() };
        if binding.target != Target::Nothing {
            binding.target = Target::ByRank(cores);
        }
        Ok(Some(hosts))
    }

    fn read_map_by(
        &mut self,
        text: &str,
        mapping: &mut Mapping,
        binding: &mut Binding,
    ) -> Result<()> {
        let mut words = text.split([':', ',']);
        match words.next().unwrap_or_default() {
            "" | "slot" | "none" => {}
            "seq" => mapping.sequential = true,
            "ppr" => {
                let ranks = parse_positive(words.next().unwrap_or_default())?;
                binding.domain = parse_level(words.next().unwrap_or_default())?;
                binding.run = Some(ranks).filter(|_| binding.domain != Resource::Machine);
                mapping.quota = Some((ranks, binding.domain));
            }
            word => match parse_level(word)? {
                Resource::Machine => mapping.fill = Order::RoundRobin,
                level => (binding.domain, binding.run) = (level, Some(1)),
            },
        }
        for word in words {
            match word {
                "nooversubscribe" => self.never_oversubscribe = true,
                "nolocal" => self.not_here = true,
                "hwtcpus" => self.threads_are_cores = true,
                _ => self.read_modifier(word)?,
            }
        }
        if self.cores_per_rank.is_some() && binding.domain <= Resource::Core {
            self.threads_are_cores |= binding.domain == Resource::Thread;
            binding.domain = Resource::Machine;
        }
        Ok(())
    }

    fn read_bind_to(&mut self, text: &str, binding: &mut Binding) -> Result<()> {
        if let Some(sets) = text.strip_prefix("user:") {
            let sets = sets.split(',').map(parse_list).collect::<Option<_>>();
            binding.target =
                Target::Listed(sets.ok_or("write the ranks' processors as in user:0+1,2+3")?);
            return Ok(());
        }
        let mut words = text.split([':', ',']);
        binding.target = match words.next().unwrap_or_default() {
            "" => Target::Share,
            "none" => Target::Nothing,
            "rr" | "cpu-list" => Target::Level(Resource::Thread),
            word => Target::Level(parse_level(word)?),
        };
        words.try_for_each(|word| self.read_modifier(word))?;
        self.threads_are_cores |=
            self.cores_per_rank.is_some() && binding.target == Target::Level(Resource::Thread);
        Ok(())
    }

    /// `pe=N` in Open MPI and a bare `N` in MPICH both give each rank that many cores.
    fn read_modifier(&mut self, word: &str) -> Result<()> {
        if let Some(count) = word
            .strip_prefix("pe=")
            .or(word.starts_with(|c: char| c.is_ascii_digit()).then_some(word))
        {
            self.cores_per_rank = Some(parse_positive(count)?);
        } else if ["overload-allowed", "overload"].contains(&word) {
            self.may_overload = true;
        } else if word == "report" {
            self.report = true;
        } else if !IMPLIED.contains(&word) {
            return Err(format!("{word:?} is not a modifier that Ferry knows, such as PE=2"));
        }
        Ok(())
    }
}

/// Takes Open MPI's `pe-list=0,2-3` out of a policy. Each rank is bound to all of those processors or, if
/// the policy says `ordered`, to the next one.
fn take_processor_list(policy: &str) -> Result<(String, Option<Vec<Vec<usize>>>)> {
    let Some((before, rest)) = policy.split_once("pe-list=") else {
        return Ok((policy.into(), None));
    };
    let (list, after) = rest.split_once(':').unwrap_or((rest, ""));
    let processors = list.split(',').map(parse_processors).collect::<Result<Vec<_>>>()?.concat();
    let sets = match policy.split(':').any(|word| word == "ordered") {
        true => processors.into_iter().map(|processor| vec![processor]).collect(),
        false => vec![processors],
    };
    let rest = format!("{}:{after}", before.trim_end_matches(':'));
    Ok((rest.trim_end_matches(':').into(), Some(sets)))
}

fn parse_processors(text: &str) -> Result<Vec<usize>> {
    parse_list(text).ok_or_else(|| format!("{text:?} is not a list of processors such as 0-3,8"))
}

fn read_rank_by(text: &str, mapping: &mut Mapping, binding: &mut Binding) -> Result<()> {
    let level = match text.split(':').next().unwrap_or_default() {
        "slot" | "fill" => Resource::Core,
        "span" => binding.domain.min(Resource::Package),
        word => parse_level(word)?,
    };
    mapping.numbering =
        Some(if level == Resource::Machine { Order::RoundRobin } else { Order::Blocks });
    if level <= Resource::Core && binding.domain > Resource::Core {
        binding.run = binding.run.filter(|_| mapping.quota.is_some());
    } else if level != Resource::Machine {
        binding.run = Some(1);
    }
    Ok(())
}

fn parse_level(word: &str) -> Result<Resource> {
    Ok(match word {
        "hwthread" | "thread" => Resource::Thread,
        "core" | "l1cache" => Resource::Core,
        "l2cache" => Resource::L2Cache,
        "l3cache" => Resource::L3Cache,
        "numa" => Resource::NumaNode,
        "socket" | "package" => Resource::Package,
        "node" | "board" | "machine" => Resource::Machine,
        _ => {
            return Err(format!(
                "{word:?} is not one of hwthread, core, l2cache, l3cache, numa, socket and node"
            ));
        }
    })
}

fn parse_positive(word: &str) -> Result<u32> {
    word.parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| format!("{word:?} is not a positive number"))
}
