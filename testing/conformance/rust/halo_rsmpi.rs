//! The halo exchange of docs/rust.md, written with the `mpi` crate.

use mpi::datatype::{MutView, UserDatatype, View};
use mpi::point_to_point::send_receive_into;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().unwrap();
    assert!(mpi::environment::library_version().unwrap().starts_with("Ferry MPI"));
    let grid = universe.world().create_cartesian_communicator(&[2, 2], &[true; 2], false).unwrap();
    let (n, mut cells) = (4, (0..16).map(f64::from).collect::<Vec<_>>());

    let ((up, down), (left, right)) = (grid.shift(0, 1), grid.shift(1, 1));
    let [up, down, left, right] =
        [up, down, left, right].map(|rank| grid.process_at_rank(rank.unwrap()));
    let column = UserDatatype::vector(n as i32, 1, n as i32, &f64::equivalent_datatype());
    for (from, to, into, source) in [(n - 2, &right, 0, &left), (1, &left, n - 1, &right)] {
        // Two columns of one slice cannot be borrowed at once, so the one to send is copied.
        let copy = cells.clone();
        // SAFETY: a column that starts in the first row ends in the last.
        let (data, mut room) = unsafe {
            (
                View::with_count_and_datatype(&copy[from..], 1, &column),
                MutView::with_count_and_datatype(&mut cells[into..], 1, &column),
            )
        };
        send_receive_into(&data, to, &mut room, source);
    }
    let (north, rest) = cells.split_at_mut(n);
    let (inner, south) = rest.split_at_mut(n * (n - 2));
    send_receive_into(&inner[..n], &up, south, &down);
    send_receive_into(&inner[n * (n - 3)..], &down, north, &up);

    assert_eq!(cells[..4], [10.0, 9.0, 10.0, 9.0]);
    println!("rank {} has its halo", grid.rank());
}
