//! Where a library's handler for active messages finds whoever is polling.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::bundles::unbundle;
use super::operation::LABEL_BITS;
use super::tagged::Hear;
use ferry_lock::this_thread;

/// A handler may also run inside a send, or on a thread of the library's. Its message is then a
/// *stray*, which is copied and kept for the next poll. The library runs one handler at a time.
#[derive(Default)]
pub struct Doorway {
    /// The thread that is in [`Self::attend`], or 0, and the address of its `&mut Hear`.
    poller: AtomicUsize,
    hear: AtomicPtr<()>,
    has_strays: AtomicBool,
    /// Laid out as a [bundle](super::bundles). The second is being read, or is empty.
    strays: [Mutex<Vec<u8>>; 2],
}

impl Doorway {
    /// Gives `hear` the strays, and then the messages that come during `poll`.
    #[inline(always)]
    pub fn attend<R>(&self, mut hear: &mut Hear, poll: impl FnOnce() -> R) -> R {
        if self.has_strays.load(Relaxed) {
            self.admit_strays(hear);
        }
        self.hear.store(ptr::from_mut(&mut hear).cast(), Relaxed);
        self.poller.store(this_thread(), Relaxed);
        let result = poll();
        self.poller.store(0, Relaxed);
        result
    }

    /// Called by the handler.
    #[inline(always)]
    pub fn enter(&self, label: u64, words: &[u8], payload: &[u8]) {
        if self.poller.load(Relaxed) != this_thread() || self.has_strays.load(Relaxed) {
            return self.keep_stray(label, words, payload);
        }
        // SAFETY: this thread is inside `attend`, which does not use `hear` meanwhile.
        unsafe { (*self.hear.load(Relaxed).cast::<&mut Hear>())(label, words, payload) }
    }

    #[cold]
    fn keep_stray(&self, label: u64, words: &[u8], payload: &[u8]) {
        let mut strays = self.strays[0].lock().expect("nothing panics under this lock");
        let first = label | (payload.len() as u64) << LABEL_BITS;
        [&first.to_ne_bytes(), words, payload]
            .into_iter()
            .for_each(|part| strays.extend_from_slice(part));
        self.has_strays.store(true, Relaxed);
    }

    #[cold]
    fn admit_strays(&self, hear: &mut Hear) {
        let [mut strays, mut admitted] =
            self.strays.each_ref().map(|it| it.lock().expect("nothing panics under this lock"));
        std::mem::swap(&mut *strays, &mut *admitted);
        self.has_strays.store(false, Relaxed);
        drop(strays);
        let mut rest = &admitted[..];
        while let Some((label, words, payload)) = unbundle(&mut rest) {
            hear(label, words, payload);
        }
        admitted.clear();
    }
}

#[test]
fn strays_keep_their_place_and_reach_only_the_poller() {
    let (doorway, mut heard) = (Doorway::default(), Vec::new());
    let enter = |number: u8| doorway.enter(number.into(), &[number + 10; 24], &[number + 20]);
    let mut hear = |label, words: &[u8], payload: &[u8]| heard.push((label, words[0], payload[0]));
    enter(1);
    doorway.attend(&mut hear, || {
        enter(2);
        std::thread::scope(|scope| drop(scope.spawn(|| enter(3))));
        enter(4);
    });
    hear(0, &[0], &[0]);
    doorway.attend(&mut hear, || enter(5));
    assert_eq!(heard, [(1, 11, 21), (2, 12, 22), (0, 0, 0), (3, 13, 23), (4, 14, 24), (5, 15, 25)]);
}
