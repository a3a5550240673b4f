//! Which of a host's adapters a rank prefers: those near its processors, and among them another one
//! than its neighbours do.

use rustix::thread::{CpuSet, sched_getaffinity};

use super::Member;
use super::devices::Port;

/// The indices of `ports`, the best for this process first.
pub fn by_preference(ports: &[&Port], member: &Member) -> Vec<usize> {
    let own = sched_getaffinity(None).unwrap_or_default();
    let is_own = |processor: usize| processor < CpuSet::MAX_CPU && own.is_set(processor);
    let is_near: Vec<_> = ports.iter().map(|port| port.processors().any(is_own)).collect();
    order(&is_near, member.local.0)
}

/// `place` is the rank's among those of its host.
fn order(is_near: &[bool], place: usize) -> Vec<usize> {
    let (mut near, mut far): (Vec<_>, Vec<_>) = (0..is_near.len()).partition(|&at| is_near[at]);
    if near.is_empty() {
        std::mem::swap(&mut near, &mut far);
    }
    let count = near.len().max(1);
    // Ranks that are dealt to the packages in turn have every other place, and would skip adapters.
    let packages = is_near.len().div_ceil(count).max(1);
    let period = (1..packages).map(|times| times * count).find(|it| it % packages == 0);
    near.rotate_left((place + place / period.unwrap_or(packages * count)) % count);
    near.extend(far);
    near
}

#[test]
fn each_rank_has_a_near_adapter_to_itself_however_ranks_are_placed() {
    for (packages, each) in (1..=4).flat_map(|packages| (1..=4).map(move |each| (packages, each))) {
        let all: Vec<_> = (0..packages * each).collect();
        let in_blocks: &dyn Fn(usize) -> usize = &|place| place / each;
        for package_of in [in_blocks, &|place| place % packages] {
            let first = |&place: &usize| {
                let is_near: Vec<_> = all.iter().map(|at| at / each == package_of(place)).collect();
                let best = order(&is_near, place)[0];
                assert!(is_near[best]);
                best
            };
            let mut taken: Vec<_> = all.iter().map(first).collect();
            taken.sort_unstable();
            assert_eq!(taken, all, "{packages} packages with {each} adapters each");
        }
    }
    assert_eq!(order(&[false; 3], 4), [2, 0, 1]);
    assert_eq!(order(&[], 4), [0; 0]);
}
