//! Handles as integers, and statuses as Fortran's arrays.

use crate::arguments::Kind;
use crate::prelude::*;

/// These calls cannot fail, so what is no handle stays none.
const INVALID: Word = -1;

pub(crate) fn handle_to_int(args: Args) -> Word {
    let object = In::<Object>::new(args.at(0)).get();
    object.map_or(INVALID, |object| object.to_integer(args.face) as Word)
}

pub(crate) fn handle_from_int(args: Args) -> Word {
    let Kind::Handle(kind) = args.function.returns else { return INVALID };
    Object::from_integer(args.face, kind, args.words[0] as i32)
        .map_or(INVALID, |object| object.encode(args.face))
}

/// A status has the same bytes in every language, on every face.
pub(crate) fn convert_status(_: &Face, from: CStatus, to: CStatus) -> Result<()> {
    to.copy_from(from)
}
