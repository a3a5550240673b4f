//! What safe code must not be able to do. None of these compiles.
//!
//! A shared reference cannot be declared fit to receive into.
//! ```compile_fail,E0277
//! #[derive(Clone, Copy, ferry_mpi::Data)]
//! struct Word(u64);
//! impl ferry_mpi::Incoming for &Word {}
//! ```
//!
//! A buffer in flight cannot be read,
//! ```compile_fail,E0502
//! # let world = ferry_mpi::world()?;
//! let mut data = vec![0; 4];
//! world.scope(|s| {
//!     s.recv(&mut data, 0)?;
//!     println!("{}", data[0]);
//!     Ok(())
//! })?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! or changed, even after its request is forgotten,
//! ```compile_fail,E0502
//! # let world = ferry_mpi::world()?;
//! let mut data = vec![0; 4];
//! world.scope(|s| {
//!     std::mem::forget(s.send(&data, 0)?);
//!     data[0] = 1;
//!     Ok(())
//! })?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! or received into twice,
//! ```compile_fail,E0499
//! # let world = ferry_mpi::world()?;
//! let mut data = vec![0; 4];
//! world.scope(|s| s.recv(&mut data, 0).and(s.recv(&mut data, 0)).map(drop))?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! or freed.
//! ```compile_fail,E0597
//! # let world = ferry_mpi::world()?;
//! world.scope(|s| {
//!     let mut data = vec![0; 4];
//!     s.recv(&mut data, 0).map(drop)
//! })?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! A request cannot leave its scope.
//! ```compile_fail
//! # let world = ferry_mpi::world()?;
//! let mut data = vec![0; 4];
//! let request = world.scope(|s| s.recv(&mut data, 0))?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! A future takes its buffer away.
//! ```compile_fail,E0382
//! # let world = ferry_mpi::world()?;
//! let data = vec![0; 4];
//! std::mem::forget(world.irecv(data, 0)?);
//! println!("{}", data[0]);
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! Nothing is received through a shared reference,
//! ```compile_fail,E0277
//! # let world = ferry_mpi::world()?;
//! world.recv_into(&[0; 4], 0)?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! and a matrix is borrowed while its columns are.
//! ```compile_fail,E0506
//! # let world = ferry_mpi::world()?;
//! let mut matrix = [0; 4];
//! let [column] = ferry_mpi::StridedMut::columns(&mut matrix, 2, [0]);
//! matrix[0] = 1;
//! world.recv_into(column, 0)?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! The buffer of a get is out of reach until its epoch ends,
//! ```compile_fail,E0502
//! # let world = ferry_mpi::world()?;
//! let mut data = vec![0; 4];
//! world.window(4)?.fence(|epoch| {
//!     epoch.get(&mut data, 0, 0)?;
//!     println!("{}", data[0]);
//!     Ok(())
//! })?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! and that of a put must outlive it.
//! ```compile_fail,E0597
//! # let world = ferry_mpi::world()?;
//! world.window(4)?.fence(|epoch| {
//!     let data = vec![0; 4];
//!     epoch.put(&data, 0, 0)
//! })?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! A window's items are not lent during an epoch,
//! ```compile_fail,E0499
//! # let world = ferry_mpi::world()?;
//! let mut window = world.window::<u8>(4)?;
//! window.fence(|_| window.local(|items| items[0]))?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! nor for longer than the lock is held.
//! ```compile_fail
//! # let world = ferry_mpi::world()?;
//! let mut window = world.window::<u8>(4)?;
//! let items = window.local(|items| items)?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! The buffers of a collective hold the same elements,
//! ```compile_fail,E0271
//! # let world = ferry_mpi::world()?;
//! world.all_gather(&1.0_f32, &mut [0_u32; 1])?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! and an operator applies only to items that it is defined for.
//! ```compile_fail,E0277
//! # let world = ferry_mpi::world()?;
//! world.all_reduce_value(1.0_f64, ferry_mpi::Op::XOR)?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! A type with invalid bit patterns cannot be received,
//! ```compile_fail,E0277
//! # let world = ferry_mpi::world()?;
//! world.recv::<bool>(0)?;
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! nor hidden in a struct,
//! ```compile_fail,E0277
//! # let world = ferry_mpi::world()?;
//! #[derive(Clone, Copy, ferry_mpi::Data)]
//! struct Named(u32, &'static str);
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! nor derived,
//! ```compile_fail
//! # let world = ferry_mpi::world()?;
//! #[derive(Clone, Copy, ferry_mpi::Data)]
//! enum Colour { Red, Green }
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
//!
//! nor declared to be data without `unsafe`.
//! ```compile_fail,E0200
//! # let world = ferry_mpi::world()?;
//! #[derive(Clone, Copy)]
//! struct Flag(bool);
//! impl ferry_mpi::Data for Flag { type Element = Self; const LAYOUT: ferry_mpi::Layout = <u8 as ferry_mpi::Data>::LAYOUT; }
//! # Ok::<(), ferry_mpi::Error>(())
//! ```
