//! Each rank greets, and rank 0 adds up their numbers.
//!
//! ```sh
//! cargo build --example hello && mpiexec -n 4 target/debug/examples/hello
//! ```

use ferry_mpi::Op;

fn main() -> ferry_mpi::Result<()> {
    let world = ferry_mpi::world()?;
    println!("Hello from rank {} of {}", world.rank(), world.size());
    let total = world.all_reduce_value(world.rank(), Op::SUM)?;
    if world.rank() == 0 {
        println!("The ranks add up to {total}");
    }
    Ok(())
}
