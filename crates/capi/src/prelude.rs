//! What every chapter imports.

pub(crate) use std::ffi::{CStr, c_int, c_void};

pub(crate) use ferry_engine::window::WinId;
pub(crate) use ferry_engine::{
    CommId, Error, ErrorClass, GroupId, Info, MessageId, OpId, RequestId, Result, Status, TypeId,
};

pub(crate) use crate::arguments::{
    Address, Args, Array, CStatus, Callback, Data, In, InOut, Launch, Out, TextOut,
};
pub(crate) use crate::call::{Body, Call};
pub(crate) use crate::constants::*;
pub(crate) use crate::face::{Face, Flavor, Word};
pub(crate) use crate::failure::{callback_result, fail};
pub(crate) use crate::handles::{Handle, HandleKind, Object};
pub(crate) use crate::objects::errhandlers::ErrhandlerId;
pub(crate) use crate::objects::files::FileId;
pub(crate) use crate::objects::infos::InfoId;
pub(crate) use crate::objects::sessions::SessionId;
