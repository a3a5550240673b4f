//! Placement as users ask for it, on machines described by made-up kernel files.

use std::collections::BTreeMap;
use std::fs;

use ferry_hardware::{Topology, format_list, parse_list};
use tempfile::TempDir;

use super::*;
use crate::cli::{Command, parse};

/// Two packages of two NUMA nodes of four cores of two threads. Thread `n + 16` shares a core with `n`.
fn machine() -> TempDir {
    let root = TempDir::new().unwrap();
    let write = |path: String, first: usize, cores: usize| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(
            path,
            format!("{first}-{},{}-{}\n", first + cores - 1, first + 16, first + cores + 15),
        )
        .unwrap();
    };
    for thread in 0..32 {
        let core = thread % 16;
        write(format!("cpu/cpu{thread}/topology/thread_siblings_list"), core, 1);
        write(format!("cpu/cpu{thread}/topology/core_siblings_list"), core / 8 * 8, 8);
        write(format!("node/node{}/cpulist", core / 4), core / 4 * 4, 4);
    }
    fs::write(root.path().join("node/online"), "0-3\n").unwrap();
    root
}

fn policies(options: &str) -> crate::Result<(Mapping, Binding)> {
    let Command::Run(mut options, _) =
        parse("mpiexec", options.split_whitespace().chain(["program"]).map(Into::into).collect())?
    else {
        panic!("these options start no job")
    };
    let (mut mapping, mut binding) = options.placement.resolve("", "")?;
    options.placement.follow_rank_file(&[], &mut mapping, &mut binding)?;
    Ok((mapping, binding))
}

fn bound(root: &TempDir, mask: &str, ranks: usize, options: &str) -> crate::Result<String> {
    let topology = Topology::new(parse_list(mask).unwrap(), root.path().into());
    let members: Vec<_> = (0..ranks as u32).collect();
    let sets =
        policies(options)?.1.assign(&topology, &members, ranks > topology.processors().len())?;
    Ok(sets.map_or("unbound".into(), |sets| {
        sets.iter().map(|set| format_list(set)).collect::<Vec<_>>().join(" ")
    }))
}

fn mapped(hosts: &[Option<u32>], ranks: &[Option<u32>], options: &str) -> crate::Result<String> {
    let root = machine();
    let shape = Topology::new((0..32).collect(), root.path().into()).shape();
    let demands: Vec<_> = ranks
        .iter()
        .map(|&ranks| Demand { ranks, slots: (0..).zip(hosts.iter().copied()).collect() })
        .collect();
    let mapping = policies(options)?.0;
    let shapes =
        mapping.hosts_to_survey(&demands).into_iter().map(|host| (host, shape.clone())).collect();
    Ok(mapping
        .place(&demands, &shapes, BTreeMap::new())?
        .concat()
        .iter()
        .map(u32::to_string)
        .collect())
}

#[test]
fn the_default_divides_the_mask_at_every_rank_count() {
    let root = machine();
    for mask in ["0-31", "4-11,20-27", "1,3,5,17"] {
        let allowed = parse_list(mask).unwrap();
        for ranks in 2..=allowed.len() {
            let text = bound(&root, mask, ranks, "").unwrap();
            let sets: Vec<_> = text.split(' ').map(|set| parse_list(set).unwrap()).collect();
            let mut all = sets.concat();
            all.sort_unstable();
            assert_eq!((sets.len(), &all), (ranks, &allowed), "{ranks} ranks in {mask}: {text}");
        }
        assert_eq!(bound(&root, mask, 1, "").unwrap(), "unbound");
        assert_eq!(bound(&root, mask, allowed.len() + 1, "").unwrap(), "unbound");
    }
}

#[test]
fn bindings_follow_both_peers_spellings() {
    let root = machine();
    for (ranks, options, expected) in [
        (2, "", "0-7,16-23 8-15,24-31"),
        (4, "", "0-3,16-19 4-7,20-23 8-11,24-27 12-15,28-31"),
        (2, "--bind-to none", "unbound"),
        (3, "--bind-to core", "0,16 1,17 2,18"),
        (3, "-bind-to hwthread", "0 1 2"),
        (3, "--map-by hwthread --bind-to hwthread", "0 16 1"),
        (3, "--map-by core", "0,16 1,17 2,18"),
        (4, "--map-by socket --bind-to core", "0,16 8,24 1,17 9,25"),
        (4, "--map-by socket --rank-by core --bind-to core", "0,16 1,17 8,24 9,25"),
        (4, "--map-by ppr:2:socket --bind-to core", "0,16 1,17 8,24 9,25"),
        (2, "--map-by NUMA", "0-3,16-19 4-7,20-23"),
        (3, "--bind-to socket", "0-7,16-23 0-7,16-23 8-15,24-31"),
        (2, "--map-by slot:PE=2", "0-1,16-17 2-3,18-19"),
        (2, "-bind-to core:2", "0-1,16-17 2-3,18-19"),
        (2, "--map-by ppr:1:package:pe=3", "0-2,16-18 8-10,24-26"),
        (2, "--use-hwthread-cpus --cpus-per-proc 2", "0,16 1,17"),
        (3, "-bind-to user:1+2,5", "1-2 5 1-2"),
    ] {
        assert_eq!(bound(&root, "0-31", ranks, options).unwrap(), expected, "{options}");
    }
}

#[test]
fn impossible_bindings_are_named() {
    let root = machine();
    for (options, cause) in [
        ("--map-by slot:PE=3", "2 x 3 cores for the ranks do not fit in 4"),
        ("-bind-to user:0,9", "cannot bind to processor 9"),
        ("--bind-to shelf", "--bind-to shelf: \"shelf\" is not one of"),
        ("--map-by ppr:0:node", "\"0\" is not a positive number"),
    ] {
        let problem = bound(&root, "0-3", 2, options).unwrap_err();
        assert!(problem.contains(cause), "{problem}");
    }
}

#[test]
fn ranks_go_to_the_hosts_asked_for() {
    let (stated, bare) = (&[Some(2), Some(3)][..], &[None, None, None][..]);
    for (hosts, ranks, options, expected) in [
        (stated, &[None][..], "", "00111"),
        (stated, &[Some(3)], "", "001"),
        (stated, &[Some(8)], "", "00111001"),
        (stated, &[Some(1), Some(3)], "", "0011"),
        (stated, &[Some(1), None], "", "00111"),
        (stated, &[None], "--map-by node", "01011"),
        (stated, &[Some(4)], "--map-by node --rank-by slot", "0011"),
        (stated, &[Some(4)], "--rank-by node", "0101"),
        (stated, &[None], "-N 1", "01"),
        (stated, &[Some(6)], "-ppn 2", "001100"),
        (bare, &[Some(7)], "", "0001122"),
        (bare, &[Some(2)], "", "01"),
        (bare, &[None], "--map-by ppr:1:socket", "001122"),
        (bare, &[None], "--map-by slot:PE=8", "001122"),
        (bare, &[Some(4)], "--map-by seq", "0120"),
    ] {
        assert_eq!(
            mapped(hosts, ranks, options).unwrap(),
            expected,
            "{hosts:?} {ranks:?} {options}"
        );
    }
    assert_eq!(mapped(bare, &[None], "").unwrap().len(), 48);
    assert!(
        mapped(stated, &[Some(6)], "--nooversubscribe")
            .unwrap_err()
            .contains("6 ranks do not fit 5 slots")
    );
}

#[test]
fn a_rank_file_counts_cores_within_the_mask_or_a_socket() {
    let root = machine();
    let file = root.path().join("ranks");
    for (mask, lines, expected) in [
        ("0-31", "rank 1=a slot=1:0-2\r\n# both\nrank 0 = a slots = 3", Ok("3,19 8-10,24-26")),
        ("0-31", "rank 0=a slot=0:*\nrank 1=a slot=0:0,1;1:7", Ok("0-7,16-23 0-1,15-17,31")),
        ("4-7", "rank 0=a slot=0\nrank 1=a slot=2-3", Ok("4 6-7")),
        ("4-7", "Rank\t0=a SLOT=0\r\rRANK 1=a Slots=2-3\r", Ok("4 6-7")),
        ("4-7", "rank 0=a slot=0\nrank 1=a slot=4", Err("rank 1 core 4, but the job has 4")),
        ("0-31", "rank 0=a slot=2:0\nrank 1=a slot=0", Err("socket 2, but the job has 2")),
        ("0-31", "rank 0=a slot=0\nrank 0=a slot=1", Err("line 2: rank 0 is placed twice")),
        ("0-31", "rank 0=a slot=0\nrank 2=a slot=1", Err("has no line for rank 1")),
        ("0-31", "", Err("has no line for rank 0")),
        ("0-31", "rank 0=+n1 slot=0", Err("there is no +n1")),
        ("0-31", "rank 0=a slot=many", Err("line 1: write a line as in")),
    ] {
        fs::write(&file, lines).unwrap();
        let found = bound(&root, mask, 2, &format!("-rf {}", file.display()));
        match expected {
            Ok(sets) => assert_eq!(found.unwrap(), sets),
            Err(cause) => assert!(found.as_ref().unwrap_err().contains(cause), "{found:?}"),
        }
    }
}
