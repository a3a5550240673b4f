//! The place from which the program has called MPI, found cheaply enough to ask in every call.
//!
//! How to get from each instruction to its caller is looked up once and then remembered.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use ferry_process::{find_in_loaded_files, on_spare_stack};
use hashbrown::HashMap;

use super::unwind::{Memory, Registers, Step};
use super::{Frame, frame_at, is_ours, mark, path_of, script_frames};
use crate::python::Interpreter;

/// How many frames past MPI's libraries are kept, for wrappers in the program itself.
const DEPTH: usize = 3;
/// The same where Ferry is part of the program, so that only symbols tell its frames apart.
const LINKED_DEPTH: usize = 16;
/// How many places are told apart, and how many ways to them are remembered.
const MOST: usize = 1 << 16;

static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);

/// A place in the program. It displays as a [`mark`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(u32);

#[derive(Default)]
struct Sites {
    instructions: HashMap<usize, Instruction>,
    by_digest: HashMap<u64, Site>,
    by_frames: HashMap<Vec<Frame>, Site>,
    /// Those of each site after the default one, which is no place.
    frames: Vec<Vec<Frame>>,
}

#[derive(Clone, Copy, Default)]
struct Instruction {
    is_mpis: bool,
    to_caller: Option<Step>,
}

impl Site {
    /// That of the call that this thread is in.
    #[inline(never)]
    pub fn here() -> Self {
        let (sites, python) = (&mut *sites(), Interpreter::running());
        let (mut frame, mut memory) = (Registers::here(), Memory::default());
        let (mut addresses, mut count, mut depth) = ([0; LINKED_DEPTH], 0, LINKED_DEPTH);
        let mut digest = sites.by_digest.hasher().build_hasher();
        while count < depth {
            let address = frame.next_instruction();
            if python.is_some_and(|it| it.code.contains(&address)) {
                break;
            }
            let known =
                *sites.instructions.entry(address).or_insert_with(|| Instruction::at(address));
            let is_inside = known.is_mpis && count == 0;
            if is_inside {
                depth = DEPTH;
            } else {
                (addresses[count], count) = (address, count + 1);
                address.hash(&mut digest);
            }
            // MPI's own frames are real ones, so their words need no check.
            match known.to_caller.and_then(|step| step.take(&frame, &mut memory, is_inside)) {
                Some(caller) => frame = caller,
                None => break,
            }
        }
        for script in python.iter().flat_map(|it| it.frames().take(super::SCRIPT_DEPTH)) {
            (script.file, script.function, script.line).hash(&mut digest);
        }
        match sites.by_digest.get(&digest.finish()) {
            Some(&site) => site,
            None => on_spare_stack(|| sites.add(digest.finish(), &addresses[..count])),
        }
    }

    pub fn frames(self) -> Vec<Frame> {
        self.0.checked_sub(1).map_or(Vec::new(), |index| sites().frames[index as usize].clone())
    }
}

impl Sites {
    fn add(&mut self, digest: u64, addresses: &[usize]) -> Site {
        let mut frames: Vec<_> = addresses.iter().copied().filter_map(frame_at).collect();
        frames.extend(Frame::script_caller(&script_frames()).cloned());
        let site = match self.by_frames.get(&frames) {
            Some(&site) => site,
            None if self.frames.len() == MOST => Site::default(),
            None => {
                self.frames.push(frames.clone());
                *self.by_frames.entry(frames).or_insert(Site(self.frames.len() as u32))
            }
        };
        if self.by_digest.len() == MOST {
            self.by_digest.clear();
        }
        self.by_digest.insert(digest, site);
        site
    }
}

impl Instruction {
    /// The call that returns to `address`.
    #[cold]
    fn at(address: usize) -> Self {
        let address = address.wrapping_sub(1);
        let known = on_spare_stack(|| {
            find_in_loaded_files(|file| {
                file.mapping_of(address)?;
                let is_mpis = is_ours(file) || Frame::is_binding(path_of(file));
                Some(Self { is_mpis, to_caller: Step::at(file, address) })
            })
        });
        known.unwrap_or_default()
    }
}

fn sites() -> MutexGuard<'static, Sites> {
    SITES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mark(&self.frames()))
    }
}
