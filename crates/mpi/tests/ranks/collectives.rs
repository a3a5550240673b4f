use crate::{Cell, cell};
use ferry_mpi::{Comm, Data, ErrorClass, Op, Result, StridedMut};

#[ferry_mpi::test(ranks = 3)]
fn reductions(world: &Comm) -> Result<()> {
    let me = world.rank();
    let mut all = [me, 100, 2 * me];
    world.all_reduce(StridedMut::new(&mut all, 1, 2), Op::SUM)?;
    assert_eq!(all, [3, 100, 6]);
    let (mut largest, mut up_to, mut below, mut share) = ([me, 9 - me], me + 2, me + 2, 0);
    world.reduce(&mut largest, Op::MAX, 1)?;
    assert_eq!(largest, [[0, 9], [2, 9], [2, 7]][me]);
    world.scan(&mut up_to, Op::PRODUCT)?;
    world.exclusive_scan(&mut below, Op::SUM)?;
    world.reduce_scatter(&[me + 1, 5, 7 - me][..], &mut share, Op::MIN)?;
    assert_eq!([up_to, below, share], [[2, 2, 1], [6, 2, 5], [24, 5, 5]][me]);
    Ok(())
}

#[ferry_mpi::test(ranks = 3)]
fn closures_see_whole_structs_in_rank_order(world: &Comm) -> Result<()> {
    #[derive(Clone, Copy, Data, Debug, PartialEq)]
    #[repr(C)]
    struct Padded(u64, u8);

    let ends = Op::new(|left: Cell, right| Cell { mass: right.mass, ..left });
    assert_eq!(world.all_reduce_value(cell(world.rank()), ends)?, Cell { mass: 2.5, ..cell(0) });
    let add = Op::commutative(|a: Padded, b| Padded(a.0 + b.0, a.1 + b.1));
    let mut share = Padded(0, 0);
    world.reduce_scatter(&[Padded(5, 1); 3][..], &mut share, add.clone())?;
    let mut all = vec![share; 3];
    world.all_reduce(&mut all[..2], add)?;
    assert_eq!(all, [Padded(45, 9), Padded(45, 9), Padded(15, 3)]);
    Ok(())
}

#[ferry_mpi::test]
fn a_scattered_reduction_needs_equal_blocks(world: &Comm) -> Result<()> {
    let class = |result: Result<()>| result.unwrap_err().class();
    assert_eq!(class(world.reduce_scatter(&[1, 2, 3][..], &mut 0, Op::SUM)), ErrorClass::Count);
    let swap = Op::new(|[a, _]: [u8; 2], [_, b]| [b, a]);
    // Equal shares of three pairs would cut one in two.
    let (pairs, mut room) = ([[1, 2]; 3], [[0; 2]; 2]);
    assert_eq!(class(world.reduce_scatter(&pairs[..], &mut room[..], swap)), ErrorClass::Count);
    let mut too_much = [0; 2];
    assert_eq!(
        class(world.reduce_scatter(&[1, 2][..], &mut too_much[..], Op::SUM)),
        ErrorClass::Count
    );
    Ok(())
}

#[ferry_mpi::test]
fn a_collective_that_brings_too_little_is_an_error(world: &Comm) {
    let mut data = vec![7_u32; 2 + world.rank()];
    let result = world.broadcast(&mut data, 0);
    assert_eq!(
        result.err().map(|error| error.class()),
        [None, Some(ErrorClass::Other)][world.rank()]
    );
}

/// Rank 0 expects more than it is sent, so the end of its temporary buffer is never filled.
#[ferry_mpi::test]
fn a_closure_sees_no_uninitialised_memory(world: &Comm) {
    const POISON: u8 = 0xee;
    let mut data = vec![1_u8; if world.rank() == 0 { 200 } else { 100 }];
    drop(std::hint::black_box((1..400).map(|size| vec![POISON; 8 * size]).collect::<Vec<_>>()));
    let checked = Op::commutative(|a: u8, b| {
        assert!(a != POISON && b != POISON, "the closure was given what freed memory held");
        a | b
    });
    let result = world.reduce(&mut data, checked, 0);
    assert_eq!(result.is_err(), world.rank() == 0);
}

#[ferry_mpi::test(ranks = 3)]
fn blocks_of_one_size(world: &Comm) -> Result<()> {
    let (me, mut all) = (world.rank(), [0_usize; 3]);
    world.all_gather(&(me + 1), &mut all)?;
    assert_eq!(all, [1, 2, 3]);
    world.all_to_all(&[me, me + 10, me + 20], &mut all)?;
    assert_eq!(all, [10 * me, 10 * me + 1, 10 * me + 2]);
    let mut one = 0_usize;
    world.scatter(&all, &mut one, 2)?;
    world.gather(&one, &mut all, 0)?;
    world.broadcast(&mut all, 0)?;
    assert_eq!((one, all), (20 + me, [20, 21, 22]));
    assert_eq!(world.all_gather(&0, &mut [0; 4]).unwrap_err().class(), ErrorClass::Count);
    Ok(())
}

#[ferry_mpi::test(ranks = 3)]
fn blocks_of_any_length(world: &Comm) -> Result<()> {
    let (me, block) = (world.rank(), |rank| vec![cell(rank); rank]);
    let blocks: Vec<_> = (0..3).map(block).collect();
    assert_eq!(world.all_gather_vecs(&block(me))?, blocks);
    assert_eq!(world.gather_vecs(&block(me), 1)?, if me == 1 { &blocks[..] } else { &[] });
    assert_eq!(world.scatter_vecs(&blocks, 2)?, block(me));
    assert_eq!(world.all_to_all_vecs(&blocks)?, vec![block(me); 3]);
    let mut items = block(me);
    world.broadcast_vec(&mut items, 2)?;
    assert_eq!(items, block(2));
    Ok(())
}

#[ferry_mpi::test(ranks = 4)]
fn communicators_and_topologies(world: &Comm) -> Result<()> {
    let me = world.rank();
    let halves = world.duplicate()?.split(me % 2, -(me as i32))?;
    assert_eq!((halves.rank(), halves.size(), world.split_by_host()?.size()), (1 - me / 2, 2, 4));
    halves.set_name("halves");
    assert!(halves.send(&0, 2).unwrap_err().to_string().contains("not in halves"));

    let grid = world.grid([0, 2], [true, false])?;
    assert_eq!((grid.dims(), grid.coords()), ([2, 2], [me / 2, me % 2]));
    assert_eq!((grid.rank_at([-1, 1]), grid.rank_at([0, 2])), (Some(3), None));
    assert_eq!(
        grid.shift(1, 1),
        [(None, Some(1)), (Some(0), None), (None, Some(3)), (Some(2), None)][me]
    );
    assert_eq!(grid.slice([true, false])?.all_reduce_value(me, Op::SUM)?, 2 + me % 2 * 2);
    let mut around = [9_usize; 4];
    grid.neighbor_all_gather(&me, &mut around)?;
    assert_eq!(around, [[2, 2, 9, 1], [3, 3, 0, 9], [0, 0, 9, 3], [1, 1, 2, 9]][me]);

    let (before, after) = world.ring();
    let mut heard = [0_usize; 2];
    world
        .graph(&[before, after], &[after, before])?
        .neighbor_all_to_all(&[me, 10 + me], &mut heard)?;
    assert_eq!(heard, [before, 10 + after]);
    assert_eq!(world.grid([3], [false]).unwrap_err().class(), ErrorClass::Dims);
    Ok(())
}

#[ferry_mpi::test(ranks = 3)]
fn no_rank_gets_a_communicator_before_all_have_asked(world: &Comm) -> Result<()> {
    let grid = world.grid([3], [false])?;
    let constructors: [&dyn Fn() -> Result<()>; 4] = [
        &|| world.duplicate().map(drop),
        &|| world.grid([3], [false]).map(drop),
        &|| grid.slice([true]).map(drop),
        &|| world.graph(&[], &[]).map(drop),
    ];
    let job = world.all_reduce_value(std::process::id(), Op::MAX)?;
    let mark = std::env::temp_dir().join(format!("ferry-late-{job}"));
    for construct in constructors {
        if world.rank() == 2 {
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::fs::write(&mark, "").unwrap();
        }
        construct()?;
        assert!(mark.exists());
        world.barrier()?;
        if world.rank() == 2 {
            std::fs::remove_file(&mark).unwrap();
        }
        world.barrier()?;
    }
    Ok(())
}
