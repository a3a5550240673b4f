//! Control variables: every MCA parameter. They can be written until MPI starts.
//!
//! The handle of a variable, and of its enumeration, is its index plus one.

use std::time::Duration;

use ferry_datatype::Predefined;
use ferry_params::{Kind, Origin, Spec, Value};

use super::{ToolError, ToolResult, Wanted, nth, tell, tell_position, tell_text, write_value};
use crate::lifecycle;
use crate::prelude::*;

/// The room that a string needs: the longest value of a parameter, and a terminator.
const TEXT_ROOM: usize = 4097;

pub(crate) fn t_cvar_get_num(_: &Face, count: Out<usize>) -> ToolResult {
    count.set(ferry_params::all().count());
    Ok(())
}

pub(crate) fn t_cvar_get_index(_: &Face, name: String, index: Out<i32>) -> ToolResult {
    tell_position(
        index,
        ferry_params::all().position(|spec| spec.names().any(|known| known == name)),
    )
}

pub(crate) fn t_cvar_get_info(
    _: &Face,
    index: i32,
    name: TextOut,
    name_room: Wanted<usize>,
    verbosity: Wanted<i32>,
    datatype: Wanted<TypeId>,
    enumeration: Wanted<isize>,
    help: TextOut,
    help_room: Wanted<usize>,
    bind: Wanted<i32>,
    scope: Wanted<i32>,
) -> ToolResult {
    let spec = nth(ferry_params::all(), index)?;
    tell_text(name, name_room, spec.name)?;
    tell_text(help, help_room, &spec.help())?;
    tell(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tell(datatype, TypeId::predefined(c_type(spec)));
    tell(enumeration, if words(spec).is_empty() { 0 } else { index as isize + 1 });
    tell(bind, MPI_T_BIND_NO_OBJECT);
    tell(
        scope,
        if lifecycle::rank().is_some() { MPI_T_SCOPE_READONLY } else { MPI_T_SCOPE_ALL_EQ },
    );
    Ok(())
}

pub(crate) fn t_cvar_handle_alloc(
    _: &Face,
    index: i32,
    _object: *mut c_void,
    handle: Out<isize>,
    count: Out<usize>,
) -> ToolResult {
    count.set(if c_type(nth(ferry_params::all(), index)?) == Predefined::Char {
        TEXT_ROOM
    } else {
        1
    });
    handle.set(index as isize + 1);
    Ok(())
}

pub(crate) fn t_cvar_handle_free(_: &Face, handle: InOut<isize>) -> ToolResult {
    spec_of(handle.get()?)?;
    handle.set(0);
    Ok(())
}

pub(crate) fn t_cvar_read(_: &Face, handle: isize, buffer: *mut c_void) -> ToolResult {
    let spec = spec_of(handle)?;
    let text = lifecycle::with_settings(|settings, _| settings.text(spec).to_owned());
    let number = match spec.kind {
        Kind::Flag => parse::<bool>(spec, &text).into(),
        Kind::Choice { words, .. } => {
            words.iter().take_while(|&&word| word != parse::<&str>(spec, &text)).count() as i64
        }
        Kind::Size { .. } => parse::<usize>(spec, &text) as i64,
        Kind::Integer { .. } => parse::<i64>(spec, &text),
        Kind::Seconds => {
            return write_value(
                buffer,
                &parse::<Duration>(spec, &text).as_secs_f64().to_ne_bytes(),
            );
        }
        _ => return write_value(buffer, &[text.as_bytes(), b"\0"].concat()),
    };
    write_value(buffer, &number.to_le_bytes()[..c_type(spec).size()])
}

pub(crate) fn t_cvar_write(_: &Face, handle: isize, buffer: *mut c_void) -> ToolResult {
    let spec = spec_of(handle)?;
    if buffer.is_null() {
        return Err(ToolError(MPI_T_ERR_INVALID));
    }
    // SAFETY: the C caller promises a value of the variable's datatype.
    let text = unsafe {
        match (c_type(spec), words(spec)) {
            (Predefined::Char, _) => CStr::from_ptr(buffer.cast()).to_string_lossy().into_owned(),
            (Predefined::Double, _) => buffer.cast::<f64>().read().to_string(),
            (Predefined::Int, []) => buffer.cast::<i32>().read().to_string(),
            (Predefined::Int, words) => (*words
                .get(buffer.cast::<i32>().read() as usize)
                .ok_or(ToolError(MPI_T_ERR_INVALID))?)
            .into(),
            _ => buffer.cast::<i64>().read().to_string(),
        }
    };
    lifecycle::with_settings(|settings, has_started| match has_started {
        true => Err(ToolError(MPI_T_ERR_CVAR_SET_NEVER)),
        false => {
            settings.set(spec.name, &text, Origin::Program).or(Err(ToolError(MPI_T_ERR_INVALID)))
        }
    })
}

pub(crate) fn t_enum_get_info(
    _: &Face,
    handle: isize,
    count: Wanted<usize>,
    name: TextOut,
    room: Wanted<usize>,
) -> ToolResult {
    let spec = spec_of(handle)?;
    tell(count, words(spec).len());
    Ok(tell_text(name, room, spec.name)?)
}

pub(crate) fn t_enum_get_item(
    _: &Face,
    handle: isize,
    index: i32,
    value: Wanted<i32>,
    name: TextOut,
    room: Wanted<usize>,
) -> ToolResult {
    let word = nth(words(spec_of(handle)?), index)?;
    tell(value, index);
    Ok(tell_text(name, room, word)?)
}

fn spec_of(handle: isize) -> ToolResult<&'static Spec> {
    ferry_params::all()
        .nth(handle.wrapping_sub(1) as usize)
        .ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
}

fn parse<T: Value>(spec: &Spec, text: &str) -> T {
    T::parse(text, &spec.kind).unwrap_or_default()
}

fn c_type(spec: &Spec) -> Predefined {
    match spec.kind {
        Kind::Flag | Kind::Choice { .. } => Predefined::Int,
        Kind::Integer { min, max } if i32::try_from(min).and(i32::try_from(max)).is_ok() => {
            Predefined::Int
        }
        Kind::Integer { .. } => Predefined::Count,
        Kind::Size { .. } => Predefined::UnsignedLong,
        Kind::Seconds => Predefined::Double,
        _ => Predefined::Char,
    }
}

/// The names of the values 0, 1 and so on, if the variable is an enumeration.
fn words(spec: &Spec) -> &'static [&'static str] {
    match spec.kind {
        Kind::Flag => &["false", "true"],
        Kind::Choice { words, .. } => words,
        _ => &[],
    }
}
