//! Bytes that nobody can guess.

use std::fs::File;
use std::io::{self, Read};

use rustix::io::{Errno, retry_on_intr};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::ClosedStreams;

/// Bytes from the kernel's generator, which never returns fewer than asked up to 256.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    match retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())) {
        // Linux has the call from 3.17 on.
        Err(Errno::NOSYS) => {
            let _streams = ClosedStreams::reserve();
            File::open("/dev/urandom")?.read_exact(&mut bytes)?
        }
        drawn => drop(drawn?),
    }
    Ok(bytes)
}
