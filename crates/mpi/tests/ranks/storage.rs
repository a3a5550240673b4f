use crate::{Cell, cell};
use ferry_mpi::{Comm, ErrorClass, Op, OpenMode, Result};
use std::path::Path;

#[ferry_mpi::test(ranks = 3)]
fn windows(world: &Comm) -> Result<()> {
    let (me, (before, after)) = (world.rank(), world.ring());
    let (mut cells, mine, mut fetched) = (world.window::<Cell>(2)?, cell(me), cell(9));
    cells.local(|items| items[0] = cell(10 + me))?;
    cells.fence(|epoch| epoch.put(&mine, after, 1).and(epoch.get(&mut fetched, after, 0)))?;
    assert_eq!((cells.local(|items| items[1])?, fetched), (cell(before), cell(10 + after)));
    let outside = cells.lock(after, |epoch| epoch.put(&mine, after, 2));
    assert_eq!(outside.unwrap_err().class(), ErrorClass::RmaRange);
    drop(cells);

    let mut counters = world.window::<u32>(3)?;
    let (ticket, found) = counters.lock_all(|epoch| {
        epoch.accumulate(&5, 0, 2, Op::SUM)?;
        epoch.flush()?;
        Ok((epoch.fetch_and_op(1, 0, 0, Op::SUM)?, epoch.compare_and_swap(0, 7, 0, 1)?))
    })?;
    assert_eq!(world.all_reduce_value([1 << ticket, found], Op::SUM)?, [0b111, 14]);
    assert_eq!(counters.lock_shared(0, |epoch| epoch.fetch_and_op(0, 0, 2, Op::KEEP))?, 15);
    Ok(())
}

#[ferry_mpi::test(ranks = 3)]
fn files(world: &Comm) -> Result<()> {
    let (me, job) = (world.rank(), world.all_reduce_value(std::process::id(), Op::MAX)?);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cells-{job}"));
    let missing = world.open::<u8>(&path, OpenMode::RDONLY);
    assert_eq!(missing.err().map(|error| error.class()), Some(ErrorClass::NoSuchFile));

    let mut file =
        world.open(&path, OpenMode::CREATE | OpenMode::RDWR | OpenMode::DELETE_ON_CLOSE)?;
    file.write_ordered(&[cell(me)])?;
    file.set_view(3 + me as u64, 1, 3)?;
    file.write_at_all(0, &[cell(3 + me), cell(6 + me)])?;
    file.sync()?;
    file.set_view(0, 1, 1)?;
    let mut all = [cell(99); 10];
    assert_eq!((file.read_at_all(0, &mut all)?, file.size()?), (9, 9 * 15));
    assert_eq!(all, [0, 1, 2, 3, 4, 5, 6, 7, 8, 99].map(cell));
    file.read_ordered(&mut all[..1])?;
    file.read_shared(&mut all[1..2])?;
    assert_eq!((all[0], world.all_reduce_value(all[1].kind, Op::SUM)?), (cell(me), 3 + 4 + 5));

    file.set_size(0)?;
    file.write_shared(&[cell(1)])?;
    file.write_at(me as u64, &[cell(2)])?;
    file.sync()?;
    assert_eq!(
        (file.read_at(5, &mut all)?, file.read_at(2, &mut all[..1])?, all[0]),
        (4, 1, cell(2))
    );
    file.close()
}
