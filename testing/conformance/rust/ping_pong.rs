//! The one-way time of a message between ranks 0 and 1, with buffers that are never rewritten.

use std::time::Instant;

fn main() -> ferry_mpi::Result<()> {
    let world = ferry_mpi::world()?;
    let ranks = world.all_reduce_value(1, ferry_mpi::Op::SUM)?;
    assert_eq!(ranks, world.size());
    for (bytes, rounds) in [(8, 50_000), (1 << 10, 20_000), (256 << 10, 300)] {
        let (data, mut room) = (vec![1_u8; bytes], vec![0_u8; bytes]);
        let mut batches = Vec::new();
        for _ in 0..7 {
            world.barrier()?;
            let start = Instant::now();
            for _ in 0..rounds {
                if world.rank() == 0 {
                    world.send(&data, 1)?;
                    world.recv_into(&mut room, 1)?;
                } else if world.rank() == 1 {
                    world.recv_into(&mut room, 0)?;
                    world.send(&data, 0)?;
                }
            }
            batches.push(start.elapsed() / (2 * rounds));
        }
        batches.sort();
        if world.rank() == 0 {
            assert_eq!(room, data);
            println!("{ranks} ranks, {bytes} bytes: {:?}", batches[batches.len() / 2]);
        }
    }
    Ok(())
}
