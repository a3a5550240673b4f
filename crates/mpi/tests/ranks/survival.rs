use ferry_mpi::{Comm, ErrorClass};

#[ferry_mpi::test(ranks = 3)]
fn a_revoked_communicator_fails_calls_but_agrees_and_shrinks(world: &Comm) {
    let comm = world.duplicate().unwrap();
    comm.agree(&mut 0).unwrap();
    if comm.rank() == 2 {
        comm.revoke().unwrap();
    }
    assert_eq!(comm.barrier().unwrap_err().class(), ErrorClass::Revoked);
    assert!(comm.is_revoked().unwrap());
    let mut flag = 8 | 1 << comm.rank();
    comm.agree(&mut flag).unwrap();
    assert_eq!((flag, comm.failed().unwrap(), comm.acknowledge_failed().unwrap()), (8, vec![], 0));
    let living = comm.shrink().unwrap();
    assert_eq!((living.rank(), living.size()), (world.rank(), 3));
    living.barrier().unwrap();
}
