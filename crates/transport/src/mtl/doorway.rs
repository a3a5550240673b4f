//! Where a library's handler for active messages finds whoever is polling.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::tagged::Hear;

/// A handler may also run inside a send, or on a thread of the library's. Its message is then a
/// *stray*, which is copied and kept for the next poll. The library runs one handler at a time.
#[derive(Default)]
pub struct Doorway {
    /// The thread that is in [`Self::attend`], or 0, and the address of its `&mut Hear`.
    poller: AtomicUsize,
    hear: AtomicPtr<()>,
    has_strays: AtomicBool,
    strays: Mutex<Vec<Stray>>,
}

struct Stray {
    label: u64,
    words: Box<[u8]>,
    payload: Box<[u8]>,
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
        let mut strays = self.strays.lock().expect("nothing panics under this lock");
        strays.push(Stray { label, words: words.into(), payload: payload.into() });
        self.has_strays.store(true, Relaxed);
    }

    #[cold]
    fn admit_strays(&self, hear: &mut Hear) {
        let mut strays = self.strays.lock().expect("nothing panics under this lock");
        let admitted = std::mem::take(&mut *strays);
        self.has_strays.store(false, Relaxed);
        drop(strays);
        admitted.iter().for_each(|stray| hear(stray.label, &stray.words, &stray.payload));
    }
}

#[inline(always)]
fn this_thread() -> usize {
    // SAFETY: the call has no requirements.
    unsafe { libc::pthread_self() as usize }
}

#[test]
fn strays_keep_their_place_and_reach_only_the_poller() {
    let (doorway, mut heard) = (Doorway::default(), Vec::new());
    let enter = |number: u8| doorway.enter(number.into(), &[number + 10], &[number + 20]);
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
