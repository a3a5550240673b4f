//! A tree of a communicator's living members, which closes over the gaps that others leave.
//!
//! Members are laid out as a heap. Each hangs from its nearest living ancestor, or if there is none from the
//! lowest living member, which is the root. So a member's parent changes only when that parent goes.

use ferry_endpoint::PeerId;

const FAN_OUT: usize = 2;

pub(super) struct Neighbours {
    pub parent: Option<PeerId>,
    pub children: Vec<PeerId>,
}

/// Those of member `me` of `len`. `living` gives the process at a place, unless it has gone.
pub(super) fn neighbours(
    len: usize,
    me: usize,
    living: impl Fn(usize) -> Option<PeerId>,
) -> Neighbours {
    let ancestors = std::iter::successors(Some(me), |&at| Some(at.checked_sub(1)? / FAN_OUT));
    let parent = ancestors.skip(1).chain(0..me).find_map(&living);
    let (mut children, mut places) = (Vec::new(), vec![if parent.is_some() { me } else { 0 }]);
    while let Some(at) = places.pop() {
        match living(at).filter(|_| at != me) {
            Some(child) => children.push(child),
            None => places.extend((at * FAN_OUT + 1..len).take(FAN_OUT)),
        }
    }
    Neighbours { parent, children }
}

#[test]
fn whoever_is_gone_the_living_form_one_tree() {
    const LEN: usize = 11;
    for gone in 0..(1_u32 << LEN) - 1 {
        let living = |at: usize| (gone >> at & 1 == 0).then_some(at as PeerId);
        let members: Vec<_> = (0..LEN).filter_map(living).collect();
        let of = |member: PeerId| neighbours(LEN, member as usize, living);
        assert_eq!(of(members[0]).parent, None);
        for &member in &members[1..] {
            let parent = of(member).parent.unwrap();
            assert!(parent < member && of(parent).children.contains(&member), "{gone:b}");
        }
        assert_eq!(
            members.iter().map(|&it| of(it).children.len()).sum::<usize>(),
            members.len() - 1
        );
    }
}
