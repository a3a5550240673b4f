//! Slices in GPU memory, on the stand-in driver of `testing/device/`.

use ferry_mpi::{Comm, DeviceSlice, Op, Result};
use std::process::Command;

/// The stand-in takes a host address with this bit for GPU memory, which the processor cannot touch.
const MIRROR: usize = 1 << 55;

fn start_driver() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testing/device/build-stand-in");
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/stand-in");
    assert!(Command::new(script).arg(folder).output().unwrap().status.success());
    // SAFETY: its initialiser only starts the driver.
    std::mem::forget(
        unsafe { libloading::Library::new(format!("{folder}/libmirror.so")) }.unwrap(),
    );
}

#[ferry_mpi::test]
fn a_device_slice_is_sent_received_and_reduced(world: &Comm) -> Result<()> {
    start_driver();
    let (rank, mut received) = (world.rank(), vec![0; 200_000]);
    let mut items: Vec<_> = (rank..rank + received.len()).collect();
    // SAFETY: the vector is left alone while the slice lives.
    let mut on_device =
        unsafe { DeviceSlice::new(items.as_mut_ptr().map_addr(|it| it | MIRROR), items.len()) };
    world.send_recv(&on_device, 1 - rank, &mut received, 1 - rank)?;
    world.all_reduce(&mut on_device, Op::SUM)?;
    assert!(received.iter().enumerate().all(|(at, &item)| item == at + 1 - rank));
    assert!(items.iter().enumerate().all(|(at, &item)| item == 2 * at + 1));
    Ok(())
}
