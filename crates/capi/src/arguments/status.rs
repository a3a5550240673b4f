//! Statuses, in each face's layout.

use ferry_engine::Outcome;

use super::shapes::accept_as_is;
use super::{Accept, Arg, Parameter};
use crate::PrivateStatus;
use crate::objects::error_codes;
use crate::prelude::*;

accept_as_is!(CStatus);

/// The caller's `MPI_Status`, or the first of an array of them. Writes to an ignored one do nothing.
#[derive(Clone, Copy)]
pub(crate) struct CStatus {
    face: &'static Face,
    /// Null if it is ignored.
    address: *mut u8,
    name: &'static str,
}

const SOURCE: usize = 0;
const TAG: usize = 4;
const ERROR: usize = 8;

impl CStatus {
    #[inline(always)]
    pub fn new(Arg { face, parameter: &Parameter { name, .. }, word, .. }: Arg) -> Self {
        Self { name, ..Self::at_address(face, word) }
    }

    #[inline(always)]
    pub fn at_address(face: &'static Face, word: Word) -> Self {
        Self {
            face,
            name: "status",
            address: if word == MPI_STATUS_IGNORE.on(face) { 0 } else { word } as *mut u8,
        }
    }

    /// A status in `storage`, to lend to a callback.
    pub fn within(face: &'static Face, storage: &mut [u64; 4]) -> Self {
        Self { face, name: "status", address: storage.as_mut_ptr().cast() }
    }

    pub fn pointer(self) -> *mut u8 {
        self.address
    }

    #[inline(always)]
    pub fn is_ignored(self) -> bool {
        self.address.is_null()
    }

    #[inline(always)]
    pub fn ignored(self) -> Self {
        Self { address: std::ptr::null_mut(), ..self }
    }

    /// This status, for the calls that do not allow `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn required(self) -> Result<Self> {
        if self.is_ignored() {
            return fail(ErrorClass::Arg, format!("{} is null or MPI_STATUS_IGNORE", self.name));
        }
        Ok(self)
    }

    /// The `index`th of an array, which the body knows to exist.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        if self.is_ignored() {
            self
        } else {
            Self { address: self.address.wrapping_add(index * self.face.status.size), ..self }
        }
    }

    /// The size of the message, unless the status is ignored.
    #[inline(always)]
    pub fn bytes(self) -> Option<usize> {
        (!self.is_ignored()).then(|| self.private().0)
    }

    /// That size, and whether the request was cancelled.
    #[inline(always)]
    fn private(self) -> (usize, bool) {
        match self.face.status.private {
            PrivateStatus::Apart { cancelled, bytes } => {
                (self.read(bytes), self.read::<i32>(cancelled) != 0)
            }
            PrivateStatus::Folded => {
                let [low, high] = self.read::<[u32; 2]>(0);
                ((high as usize >> 1) << 32 | low as usize, high & 1 != 0)
            }
        }
    }

    #[inline(always)]
    pub fn get(self) -> Result<Status> {
        let (bytes, cancelled) = self.required()?.private();
        let [source, tag] = self.read::<[i32; 2]>(self.face.status.public);
        let source = family::RANK.to_standard(self.face, source).unwrap_or(source);
        Ok(Status {
            source,
            tag: family::TAG.to_standard(self.face, tag).unwrap_or(tag),
            bytes,
            cancelled,
            ..Status::EMPTY
        })
    }

    pub fn copy_from(self, other: Self) -> Result<()> {
        let (to, from) = (self.required()?.address, other.required()?.address);
        // SAFETY: both are statuses of this face.
        unsafe { to.copy_from(from, self.face.status.size) };
        Ok(())
    }

    /// Writes all but the error field, which the standard has most calls leave alone.
    #[inline(always)]
    pub fn set(self, status: Status) {
        if !self.is_ignored() {
            self.set_source(status.source);
            self.set_tag(status.tag);
            self.set_private(status.bytes, status.cancelled);
        }
    }

    /// Writes the status of a file access. The source and the tag stay, as on the peers, so a
    /// program may still answer the message that it last received into this status.
    pub fn set_moved(self, bytes: usize) {
        self.set_private(bytes, false);
    }

    /// Writes the status of `outcome`, and returns its error.
    #[inline(always)]
    pub fn deliver(self, outcome: Outcome) -> Result<()> {
        self.set(outcome.status);
        outcome.error.map_or(Ok(()), Err)
    }

    /// Writes the status of a null or inactive request.
    #[inline(always)]
    pub fn set_empty(self) {
        self.set(Status::EMPTY);
        self.set_error(MPI_SUCCESS);
    }

    #[inline(always)]
    pub fn set_source(self, source: i32) {
        self.write(
            self.face.status.public + SOURCE,
            family::RANK.to_face(self.face, source).unwrap_or(source),
        );
    }

    #[inline(always)]
    pub fn set_tag(self, tag: i32) {
        self.write(
            self.face.status.public + TAG,
            family::TAG.to_face(self.face, tag).unwrap_or(tag),
        );
    }

    pub fn error(self) -> Result<i32> {
        Ok(error_codes::to_standard(
            self.face,
            self.required()?.read(self.face.status.public + ERROR),
        ))
    }

    #[inline(always)]
    pub fn set_error(self, code: i32) {
        let code = if code == MPI_SUCCESS { code } else { error_codes::to_face(self.face, code) };
        self.write(self.face.status.public + ERROR, code);
    }

    /// Writes the fields that programs reach only through calls.
    #[inline(always)]
    pub fn set_private(self, bytes: usize, cancelled: bool) {
        match self.face.status.private {
            PrivateStatus::Apart { cancelled: flag_at, bytes: bytes_at } => {
                self.write(flag_at, i32::from(cancelled));
                self.write(bytes_at, bytes);
            }
            PrivateStatus::Folded => {
                self.write(0, [bytes as u32, ((bytes >> 32) as u32) << 1 | u32::from(cancelled)])
            }
        }
    }

    fn read<T>(self, offset: usize) -> T {
        // SAFETY: callers have checked that there is a status, and take `offset` from the face's layout.
        unsafe { self.address.add(offset).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    fn write<T>(self, offset: usize, value: T) {
        if !self.is_ignored() {
            // SAFETY: there is a status, and `offset` comes from the face's layout. Fortran's are only 4-aligned.
            unsafe { self.address.add(offset).cast::<T>().write_unaligned(value) }
        }
    }
}

impl Accept<Status> for CStatus {
    #[inline(always)]
    fn accept(self) -> Result<Status> {
        self.get()
    }
}
