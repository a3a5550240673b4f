use ferry_mpi::{Comm, ErrorClass, Op, Request, Result};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

#[ferry_mpi::test(ranks = [1, 3])]
fn a_scope_waits_even_for_forgotten_requests(world: &Comm) -> Result<()> {
    let (before, after) = world.ring();
    let (data, mut room) = (vec![world.rank(); 100_000], vec![9; 100_000]);
    let (mut sum, mut first) = (1, world.rank() + 5);
    world.scope(|s| {
        let _leaked = std::mem::ManuallyDrop::new(s.recv(&mut room, before)?);
        s.send(&data, after)?;
        s.broadcast(&mut first, 0)?;
        let (sum, _) = s.all_reduce(&mut sum, Op::new(|a, b| a + b))?.wait()?;
        *sum *= 10;
        Ok(())
    })?;
    assert_eq!((room, sum, first), (vec![before; 100_000], 10 * world.size(), 5));
    Ok(())
}

#[ferry_mpi::test(ranks = 1)]
fn requests_complete_in_any_order_and_a_failed_scope_cancels(world: &Comm) -> Result<()> {
    let (mut a, mut b) = (0, 0);
    let failed = world.scope(|s| {
        let mut requests = vec![s.recv(&mut a, (0, 1))?, s.recv(&mut b, (0, 2))?];
        world.send(&22, (0, 2))?;
        let (value, status) = Request::wait_any(&mut requests).unwrap()?;
        assert_eq!((*value, status.tag, requests[0].is_complete()), (22, 2, false));
        world.send(&0, 5)
    });
    assert_eq!(failed.unwrap_err().class(), ErrorClass::Rank);
    drop(world.irecv(vec![0], (0, 1))?);
    world.send(&11, (0, 1))?;
    assert_eq!((world.recv::<i32>((0, 1))?.0, a), (11, 0));
    Ok(())
}

#[ferry_mpi::test]
fn futures_are_woken(world: &'static Comm) -> Result<()> {
    let task = async move {
        let peer = 1 - world.rank();
        for round in 0..20 {
            let receiving = world.irecv(vec![0; 300_000], peer)?;
            let sending = world.isend(vec![round; 10_000 * round], peer)?;
            assert_eq!(receiving.await?.0, sending.await?.0);
        }
        drop(world.isend(vec![3_u8; 1 << 20], peer)?);
        assert_eq!(world.recv_vec::<u8>(peer)?.0, vec![3; 1 << 20]);
        assert_eq!(world.iall_reduce(vec![peer + 1], Op::SUM)?.await?.0, [3]);
        assert_eq!(world.ibroadcast(vec![peer], 1)?.await?.0, [0]);
        world.ibarrier()?.await.map(drop)
    };
    thread::spawn(|| block_on(task)).join().unwrap()
}

/// An executor that polls only when it is woken.
fn block_on<F: Future>(task: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut task) = (Waker::from(Arc::new(Unpark(thread::current()))), Box::pin(task));
    loop {
        match task.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
