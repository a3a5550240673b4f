//! The hosts that Slurm, PBS, LSF or Grid Engine gave to the job that `mpiexec` runs in.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::path::Path;

use super::list::{is_name, parse_count, read_file, read_text};
use super::{Entry, MAX_HOSTS};
use crate::Result;

/// The allocation that the environment describes, if any.
pub fn allocation(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<Vec<Entry>>> {
    let components = slurm_components(variable)?;
    if !components.is_empty() {
        return Ok(Some(components.concat()));
    }
    let one_slot_each = |path: String| {
        let entries = read_file(Path::new(&path))?;
        Ok(entries
            .into_iter()
            .map(|entry| Entry { slots: entry.slots.or(Some(1)), ..entry })
            .collect())
    };
    let read = |name: &str, value: String| match name {
        "LSB_MCPU_HOSTS" => {
            value.split_whitespace().collect::<Vec<_>>().chunks(2).map(name_and_count).collect()
        }
        "LSB_HOSTS" => value.split_whitespace().map(|name| entry(name, Some(1))).collect(),
        "PE_HOSTFILE" => grid_engine(&read_text(Path::new(&value))?),
        _ => one_slot_each(value),
    };
    let sources =
        ["PBS_NODEFILE", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS", "PE_HOSTFILE"];
    let found = sources
        .into_iter()
        .find_map(|name| Some((name, variable(name).filter(|value| !value.is_empty())?)));
    found
        .map(|(name, value)| {
            read(name, value).map_err(|problem: String| format!("{name}: {problem}"))
        })
        .transpose()
}

/// The nodes of each component of a Slurm job; only a heterogeneous one has several. A node has one daemon, which
/// runs in the first component that has the node.
pub fn slurm_components(variable: &dyn Fn(&str) -> Option<String>) -> Result<Vec<Vec<Entry>>> {
    let mut seen = BTreeSet::new();
    let mut read = |suffix: String| {
        let variable = |name| variable(&format!("{name}{suffix}")).filter(|it| !it.is_empty());
        let counts = variable("SLURM_TASKS_PER_NODE").or(variable("SLURM_JOB_CPUS_PER_NODE"));
        Some(match slurm(&variable("SLURM_JOB_NODELIST")?, counts) {
            Ok(nodes) => Ok(nodes.into_iter().filter(|it| seen.insert(it.name.clone())).collect()),
            Err(problem) => Err(format!("SLURM_JOB_NODELIST{suffix}: {problem}")),
        })
    };
    let components: Vec<_> = (0..).map_while(|at| read(format!("_HET_GROUP_{at}"))).collect();
    let plain = components.is_empty().then(|| read(String::new())).flatten();
    components.into_iter().chain(plain).collect()
}

fn grid_engine(text: &str) -> Result<Vec<Entry>> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.filter(|words| !words.is_empty()).map(|words| name_and_count(&words)).collect()
}

fn name_and_count(words: &[&str]) -> Result<Entry> {
    entry(words[0], Some(parse_count(words.get(1).unwrap_or(&""))?))
}

fn entry(name: &str, slots: Option<u32>) -> Result<Entry> {
    if is_name(name) {
        Ok(Entry::new(name, slots))
    } else {
        Err(format!("{name:?} is not a host name"))
    }
}

/// Reads nodes such as `a[01-03,7],b`, and their counts such as `2(x4),1`.
fn slurm(nodes: &str, counts: Option<String>) -> Result<Vec<Entry>> {
    let names = expand_nodes(nodes)
        .ok_or_else(|| format!("{nodes:?} is not a list of up to {MAX_HOSTS} nodes"))?;
    let mut slots = Vec::new();
    for run in counts.iter().flat_map(|counts| counts.split(',')) {
        let (count, times) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        slots.extend(repeat_n(parse_count(count)?, names.len().min(parse_count(times)? as usize)));
    }
    names.iter().enumerate().map(|(index, name)| entry(name, slots.get(index).copied())).collect()
}

fn expand_nodes(list: &str) -> Option<Vec<String>> {
    let mut in_brackets = false;
    let items = list.split(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    });
    let mut all = Vec::new();
    for mut item in items {
        let mut names = vec![String::new()];
        while let Some((before, rest)) = item.split_once('[') {
            let (ranges, after) = rest.split_once(']')?;
            let numbers = expand_ranges(ranges)
                .filter(|numbers| all.len() + numbers.len() * names.len() <= MAX_HOSTS)?;
            names = names
                .iter()
                .flat_map(|name| {
                    numbers.iter().map(move |number| format!("{name}{before}{number}"))
                })
                .collect();
            item = after;
        }
        all.extend(names.into_iter().map(|name| name + item));
    }
    Some(all)
}

fn expand_ranges(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) =
            (first.len().min(20), first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        if last.checked_sub(first)?.saturating_add(numbers.len()) >= MAX_HOSTS {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(variables: &[(&str, &str)]) -> Result<String> {
        let variable = |name: &str| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
        };
        let entries = allocation(&variable)?.unwrap_or_default();
        Ok(entries
            .iter()
            .map(|entry| format!("{}:{} ", entry.name, entry.slots.unwrap_or(0)))
            .collect())
    }

    #[test]
    fn slurm_lists_expand() {
        let job = [
            ("SLURM_JOB_NODELIST", "n[08-10,3],gpu,r[1-2]c[1]x"),
            ("SLURM_TASKS_PER_NODE", "2(x4),8,1(x2)"),
        ];
        assert_eq!(hosts(&job).unwrap(), "n08:2 n09:2 n10:2 n3:2 gpu:8 r1c1x:1 r2c1x:1 ");
        for broken in ["n[1-", "n[5-1]", "n[0-99999999999]", "n[0-9999][0-9999]", "-n"] {
            assert!(
                hosts(&[("SLURM_JOB_NODELIST", broken)])
                    .unwrap_err()
                    .starts_with("SLURM_JOB_NODELIST: "),
                "{broken}"
            );
        }
    }

    #[test]
    fn a_heterogeneous_job_has_the_nodes_of_all_its_components() {
        let job = [
            ("SLURM_JOB_NODELIST", "a"),
            ("SLURM_JOB_NODELIST_HET_GROUP_0", "a"),
            ("SLURM_TASKS_PER_NODE_HET_GROUP_0", "1"),
            ("SLURM_JOB_NODELIST_HET_GROUP_1", "a,b[1-2]"),
            ("SLURM_TASKS_PER_NODE_HET_GROUP_1", "3,4(x2)"),
        ];
        assert_eq!(hosts(&job).unwrap(), "a:1 b1:4 b2:4 ");
    }

    #[test]
    fn other_schedulers_are_read() {
        assert_eq!(hosts(&[("LSB_MCPU_HOSTS", "a 2 b 3 ")]).unwrap(), "a:2 b:3 ");
        assert_eq!(hosts(&[("LSB_HOSTS", "a a b")]).unwrap(), "a:1 a:1 b:1 ");
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        std::fs::write(path, "a\na\nb\n").unwrap();
        assert_eq!(hosts(&[("PBS_NODEFILE", path)]).unwrap(), "a:1 a:1 b:1 ");
        std::fs::write(path, "a 4 all.q@a UNDEFINED\n").unwrap();
        assert_eq!(hosts(&[("PE_HOSTFILE", path)]).unwrap(), "a:4 ");
        assert_eq!(hosts(&[]).unwrap(), "");
    }
}
