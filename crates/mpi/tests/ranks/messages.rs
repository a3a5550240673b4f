use crate::{Cell, cell};
use ferry_mpi::{ANY_SOURCE, ANY_TAG, Comm, Data, ErrorClass, Result, Status, Strided, StridedMut};

#[ferry_mpi::test]
fn values_slices_and_structs_arrive(world: &Comm) -> Result<()> {
    #[derive(Clone, Copy, Data, Debug, PartialEq)]
    struct Pair<T>(T, Cell);

    let many: Vec<_> = (0..20_000).map(cell).collect();
    if world.rank() == 0 {
        world.send(&2.5, 1)?;
        world.send_synchronous(&[1_u8, 2, 3][..], (1, 7))?;
        world.send(&many, 1)?;
        world.send(&many[..0], 1)?;
        return world.send(&Pair(9_u32, cell(3)), 1);
    }
    assert_eq!(world.recv::<f64>(0)?.0, 2.5);
    let (mut room, expected) = ([9_u8; 4], Status { source: Some(0), tag: 7, count: 3 });
    assert_eq!(world.try_probe::<u8>((0, 8))?, None);
    assert_eq!(world.probe::<u8>((ANY_SOURCE, ANY_TAG))?, expected);
    assert_eq!((world.recv_into(&mut room[..], (0, 7))?, room), (expected, [1, 2, 3, 9]));
    assert_eq!(world.recv_vec::<Cell>(0)?.0, many);
    assert_eq!(world.recv_vec::<Cell>(0)?.0, []);
    assert_eq!(world.recv::<Pair<u32>>(0)?.0, Pair(9, cell(3)));
    Ok(())
}

#[ferry_mpi::test]
fn views_touch_only_their_blocks(world: &Comm) -> Result<()> {
    let (peer, data, mut room) = (1 - world.rank(), [1, 2, 3, 4, 5, 6, 7], [0; 11]);
    let status = world.send_recv(
        Strided::new(&data, 2, 3),
        peer,
        StridedMut::new(&mut room[1..], 1, 3),
        peer,
    )?;
    assert_eq!((status.count, room), (4, [0, 1, 0, 0, 2, 0, 0, 4, 0, 0, 5]));
    Ok(())
}

#[test]
#[should_panic(expected = "column 1 is named twice")]
fn a_column_is_lent_once() {
    StridedMut::columns(&mut [0; 6], 3, [1, 2, 1]);
}

#[ferry_mpi::test(ranks = 1)]
fn mistakes_are_errors(world: &Comm) -> Result<()> {
    let class = |result: Result<Status>| result.unwrap_err().class();
    for _ in 0..2 {
        world.send(&[0_u8; 6], 0)?;
    }
    assert_eq!(class(world.recv_into(&mut 0_u32, 0)), ErrorClass::Truncate);
    assert_eq!(class(world.recv_vec::<u32>(0).map(|it| it.1)), ErrorClass::Type);
    assert_eq!(class(world.recv_into(&mut 0, usize::MAX)), ErrorClass::Rank);
    assert_eq!(class(world.recv::<u8>(None).map(|it| it.1)), ErrorClass::Count);
    assert_eq!(world.recv_into(&mut 0, None)?.source, None);
    Ok(())
}

#[ferry_mpi::test]
fn threads_join_while_the_first_is_blocked(world: &Comm) -> Result<()> {
    let peer = 1 - world.rank();
    std::thread::scope(|threads| {
        for tag in 1..4 {
            threads.spawn(move || {
                for round in 0..200 {
                    world.send(&round, (peer, tag)).unwrap();
                    assert_eq!(world.recv::<i32>((peer, tag)).unwrap().0, round);
                }
                world.send(&tag, peer).unwrap();
            });
        }
        let tags = [world.recv::<i32>(peer)?, world.recv(peer)?, world.recv(peer)?];
        assert_eq!(tags.iter().map(|it| it.0).sum::<i32>(), 6);
        Ok(())
    })
}
