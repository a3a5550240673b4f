//! The lengths of the arrays of datatypes in the `w` collectives, which only the communicator knows.

use crate::arguments::{Ref, out};
use crate::face::{Kind, face};
use crate::{Word, c};

/// How many ranks a rank of `comm` exchanges with. None if it is invalid, which the call itself then reports.
pub fn peers(comm: Ref) -> Word {
    let (comm, mut is_inter, mut size) = (comm.handle(Kind::Comm), 0, 0);
    // SAFETY: each call writes one `int`.
    unsafe {
        if c::PMPI_Comm_test_inter(comm, out(&mut is_inter)) == 0 {
            let ask = if is_inter != 0 { c::PMPI_Comm_remote_size } else { c::PMPI_Comm_size };
            ask(comm, out::<i32>(&mut size));
        }
    }
    size as Word
}

/// A send array is ignored, and may be short, with `MPI_IN_PLACE`.
pub fn peers_unless_in_place(comm: Ref, send_buffer: Word) -> Word {
    if send_buffer == face().in_place.c { 0 } else { peers(comm) }
}

/// How many neighbours this rank receives from, and how many it sends to.
pub fn degrees(comm: Ref) -> (Word, Word) {
    let comm = comm.handle(Kind::Comm);
    let [mut topology, mut sources, mut destinations, mut other] = [0_i32; 4];
    // SAFETY: each call writes only `int`s.
    unsafe {
        c::PMPI_Topo_test(comm, out(&mut topology));
        if topology == face().cartesian {
            c::PMPI_Cartdim_get(comm, out(&mut other));
            (sources, destinations) = (2 * other, 2 * other);
        } else if topology == face().graph {
            c::PMPI_Comm_rank(comm, out(&mut other));
            c::PMPI_Graph_neighbors_count(comm, other as Word, out(&mut sources));
            destinations = sources;
        } else if topology > 0 {
            c::PMPI_Dist_graph_neighbors_count(
                comm,
                out(&mut sources),
                out(&mut destinations),
                out(&mut other),
            );
        }
    }
    (sources as Word, destinations as Word)
}
