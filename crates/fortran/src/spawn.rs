//! Spawning, whose arrays count only at the root and whose lists of arguments end in a blank string.

use crate::arguments::{Ref, out};
use crate::face::{Kind, face, translate};
use crate::handles::{HandleOut, Handles};
use crate::text::Text;
use crate::{Word, c};

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_comm_spawn(
    command: Ref,
    argv: Ref,
    maxprocs: Ref,
    info: Ref,
    root: Ref,
    comm: Ref,
    intercomm: Ref,
    errcodes: Ref,
    ierror: Ref,
    command_length: usize,
    argv_length: usize,
) {
    let command = Text::trimmed(command, command_length);
    let has_arguments = is_root(root, comm) && !face().argv_null.is_at(argv.address());
    let arguments = has_arguments.then(|| Strings::up_to_blank(argv, argv_length, 0..));
    let mut new = HandleOut::unwritten();
    // SAFETY: the arguments are the caller's, converted.
    let code = unsafe {
        c::PMPI_Comm_spawn(
            command.address(),
            arguments.as_ref().map_or(face().argv_null.c, Strings::address),
            maxprocs.int(),
            info.handle(Kind::Info),
            root.int(),
            comm.handle(Kind::Comm),
            new.address(),
            translate(errcodes.address(), [&face().errcodes_ignore]),
        )
    };
    new.finish(Kind::Comm, intercomm);
    ierror.set_code(code);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_comm_spawn_multiple(
    count: Ref,
    commands: Ref,
    argvs: Ref,
    maxprocs: Ref,
    infos: Ref,
    root: Ref,
    comm: Ref,
    intercomm: Ref,
    errcodes: Ref,
    ierror: Ref,
    command_length: usize,
    argv_length: usize,
) {
    let programs = if is_root(root, comm) { count.int().max(0) as usize } else { 0 };
    let commands =
        Strings::new((0..programs).map(|index| Text::element(commands, command_length, index)));
    let has_arguments = !face().argvs_null.is_at(argvs.address());
    // The program is the first index, which runs fastest.
    let lists: Vec<_> = (0..if has_arguments { programs } else { 0 })
        .map(|program| Strings::up_to_blank(argvs, argv_length, (program..).step_by(programs)))
        .collect();
    let lists: Vec<_> = lists.iter().map(Strings::address).collect();
    let (mut c_infos, mut new) = (Handles::default(), HandleOut::unwritten());
    // SAFETY: the arguments are the caller's, converted.
    let code = unsafe {
        c::PMPI_Comm_spawn_multiple(
            count.int(),
            commands.address(),
            if has_arguments { lists.as_ptr() as Word } else { face().argvs_null.c },
            maxprocs.address(),
            c_infos.read(Kind::Info, infos, programs as Word),
            root.int(),
            comm.handle(Kind::Comm),
            new.address(),
            translate(errcodes.address(), [&face().errcodes_ignore]),
        )
    };
    new.finish(Kind::Comm, intercomm);
    ierror.set_code(code);
}

fn is_root(root: Ref, comm: Ref) -> bool {
    let mut rank = -1_i32;
    // SAFETY: the call writes one `int`.
    unsafe { c::PMPI_Comm_rank(comm.handle(Kind::Comm), out(&mut rank)) };
    rank as Word == root.int()
}

/// A list of C strings that ends in a null pointer.
struct Strings {
    _texts: Vec<Text>,
    addresses: Vec<Word>,
}

impl Strings {
    fn up_to_blank(array: Ref, length: usize, indices: impl Iterator<Item = usize>) -> Self {
        let texts = indices.map(|index| Text::element(array, length, index));
        Self::new(texts.take_while(|text| !text.is_empty()))
    }

    fn new(texts: impl Iterator<Item = Text>) -> Self {
        let texts: Vec<_> = texts.collect();
        Self { addresses: texts.iter().map(Text::address).chain([0]).collect(), _texts: texts }
    }

    fn address(&self) -> Word {
        self.addresses.as_ptr() as Word
    }
}
