//! Opening, closing and querying files; views; file pointers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ferry_io::{File, OpenMode, Whence};

use super::representations;
use crate::objects::files;
use crate::prelude::*;

pub(crate) fn file_open(
    call: &mut Call,
    comm: CommId,
    name: &CStr,
    mode: i32,
    info: Info,
    new: Out<FileId>,
) -> Result<()> {
    new.set_null();
    let file = File::open(call, comm, path(name), OpenMode::from_bits_retain(mode), &info)?;
    new.set(files::insert(file));
    Ok(())
}

/// Even if it fails, the file is closed.
pub(crate) fn file_close(call: &mut Call, file: InOut<FileId>) -> Result<()> {
    let id = file.get()?;
    let closed = files::get(id)?.close(call);
    call.blame(id);
    files::remove(id);
    file.set_null();
    closed
}

pub(crate) fn file_delete(call: &mut Call, name: &CStr, _: Info) -> Result<()> {
    call.unlocked(|| ferry_io::delete(path(name)))
}

pub(crate) fn file_set_size(call: &mut Call, file: FileId, size: i64) -> Result<()> {
    files::get(file)?.set_size(call, size)
}

pub(crate) fn file_preallocate(call: &mut Call, file: FileId, size: i64) -> Result<()> {
    files::get(file)?.preallocate(call, size)
}

pub(crate) fn file_get_size(call: &mut Call, file: FileId, size: Out<i64>) -> Result<()> {
    let file = files::get(file)?;
    file.finish_transfers(call);
    size.set(file.size()? as i64);
    Ok(())
}

pub(crate) fn file_sync(call: &mut Call, file: FileId) -> Result<()> {
    files::get(file)?.sync(call)
}

pub(crate) fn file_get_group(call: &mut Call, file: FileId, group: Out<GroupId>) -> Result<()> {
    let members = call.comm(files::get(file)?.comm())?.local.clone();
    group.set(call.add_group(members)?);
    Ok(())
}

pub(crate) fn file_get_amode(_: &mut Call, file: FileId, mode: Out<i32>) -> Result<()> {
    mode.set(files::get(file)?.mode().bits());
    Ok(())
}

pub(crate) fn file_set_info(_: &mut Call, file: FileId, info: Info) -> Result<()> {
    files::get(file).map(|file| file.set_info(&info))
}

pub(crate) fn file_get_info(_: &mut Call, file: FileId, info: Out<InfoId>) -> Result<()> {
    let mut hints = files::get(file)?.info();
    hints.set(crate::lifecycle::MEMORY_KINDS, ferry_engine::device::memory_kinds());
    info.set_new(hints)
}

pub(crate) fn file_set_atomicity(call: &mut Call, file: FileId, flag: bool) -> Result<()> {
    files::get(file)?.set_atomic(call, flag)
}

pub(crate) fn file_get_atomicity(_: &mut Call, file: FileId, flag: Out<bool>) -> Result<()> {
    flag.set(files::get(file)?.is_atomic());
    Ok(())
}

pub(crate) fn file_set_view(
    call: &mut Call,
    file: FileId,
    displacement: i64,
    etype: TypeId,
    filetype: TypeId,
    datarep: String,
    info: Info,
) -> Result<()> {
    let file = files::get(file)?;
    let displacement =
        (displacement as Word != MPI_DISPLACEMENT_CURRENT.on(call.face)).then_some(displacement);
    let (etype, filetype) = (call.datatype(etype)?.clone(), call.datatype(filetype)?.clone());
    // Open MPI does not check the order of a view's bytes, so its programs may rely on any.
    let allows_disorder = matches!(call.face.flavor, Flavor::OpenMpi);
    file.set_view(
        call,
        displacement,
        etype,
        filetype,
        representations::find(&datarep)?,
        allows_disorder,
    )?;
    file.set_info(&info);
    Ok(())
}

pub(crate) fn file_get_view(
    call: &mut Call,
    file: FileId,
    displacement: Out<i64>,
    etype: Out<TypeId>,
    filetype: Out<TypeId>,
    datarep: TextOut,
) -> Result<()> {
    let view = files::get(file)?.view();
    datarep.set(view.representation.name())?;
    displacement.set(view.displacement());
    etype.set(call.type_handle(view.etype.clone())?);
    filetype.set(call.type_handle(view.filetype.clone())?);
    Ok(())
}

pub(crate) fn file_get_type_extent(
    call: &mut Call,
    file: FileId,
    datatype: TypeId,
    extent: Out<isize>,
) -> Result<()> {
    let (view, datatype) = (files::get(file)?.view(), call.datatype(datatype)?.clone());
    extent.set(call.unlocked(|| view.representation.in_file(&datatype))?.extent());
    Ok(())
}

pub(crate) fn file_get_byte_offset(
    _: &mut Call,
    file: FileId,
    offset: i64,
    bytes: Out<i64>,
) -> Result<()> {
    bytes.set(files::get(file)?.view().byte_offset(offset)? as i64);
    Ok(())
}

pub(crate) fn file_seek(call: &mut Call, file: FileId, offset: i64, from: i32) -> Result<()> {
    files::get(file)?.seek(call, offset, whence(from))
}

pub(crate) fn file_seek_shared(
    call: &mut Call,
    file: FileId,
    offset: i64,
    from: i32,
) -> Result<()> {
    files::get(file)?.seek_shared(call, offset, whence(from))
}

pub(crate) fn file_get_position(_: &mut Call, file: FileId, offset: Out<i64>) -> Result<()> {
    offset.set(files::get(file)?.position()?);
    Ok(())
}

pub(crate) fn file_get_position_shared(
    call: &mut Call,
    file: FileId,
    offset: Out<i64>,
) -> Result<()> {
    offset.set(files::get(file)?.shared_position(call)?);
    Ok(())
}

fn path(name: &CStr) -> &Path {
    OsStr::from_bytes(name.to_bytes()).as_ref()
}

fn whence(constant: i32) -> Whence {
    match constant {
        MPI_SEEK_SET => Whence::Start,
        MPI_SEEK_CUR => Whence::Current,
        _ => Whence::End,
    }
}
