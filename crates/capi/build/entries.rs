//! Writes the entry point that joins a C function to its body.

use ferry_table::{Direction, Function, Kind, Parameter};

use crate::camel_case;
use crate::constants::error_class;
use crate::shapes::shapes;

/// The entry point of `function`, whose body is at `body`.
pub fn entry(function: &Function, body: &str) -> String {
    let parameters: String = function.parameters.iter().map(parameter).collect();
    let returns = function.returns.map_or("Kind::ErrorCode".into(), kind);
    let arguments: String =
        shapes(function).iter().map(|shape| format!(", {}.accept()?", shape.expression)).collect();
    let inline = if function.is("hot") { "#[inline(always)]" } else { "" };
    let run = match function.returns {
        Some(_) => format!("{body}(args)"),
        None if function.is("tool") => {
            format!("run_tool(args, |args| {body}(args.face{arguments}))")
        }
        None if function.is("anytime") => {
            format!("run_anytime(args, |args| {body}(args.face{arguments}))")
        }
        None if function.is("hot") => {
            format!("run_inline(args, {inline} |call, args| {body}(call{arguments}))")
        }
        None => format!("run(args, |call, args| {body}(call{arguments}))"),
    };
    format!(
        "{inline} pub unsafe fn {entry}(face: &'static Face, wide: bool, words: &[Word]) -> {result} {{
    const FUNCTION: &Function = &Function {{ name: {name:?}, returns: {returns}, parameters: &[{parameters}] }};
    let args = Args {{ face, function: FUNCTION, wide, words }};
    {run}
}}\n",
        entry = entry_name(function),
        name = function.name,
        result = match function.returns {
            None => "c_int",
            Some(Kind::Double) => "f64",
            Some(_) => "Word",
        },
    )
}

/// The name of the entry point of `function`.
pub fn entry_name(function: &Function) -> String {
    function.name.to_lowercase()
}

fn parameter(parameter: &Parameter) -> String {
    let width = match parameter.kind {
        Kind::Handle("file") => "Word",
        Kind::Handle(_) => "Handle",
        Kind::Integer(_) | Kind::Family(_) | Kind::Range => {
            match [false, true].map(|w| is_int(parameter.kind, w)) {
                [true, true] => "Int",
                [true, false] => "IntUnlessWide",
                _ => "Word",
            }
        }
        _ => "Word",
    };
    let passing = match parameter.direction {
        _ if parameter.length.is_some() => "Array",
        Direction::In => "Value",
        Direction::Out => "Out",
        Direction::InOut => "InOut",
    };
    let (name, kind) = (parameter.name, kind(parameter.kind));
    format!(
        "\n        Parameter {{ name: {name:?}, kind: {kind}, width: Width::{width}, passing: Passing::{passing} }},"
    )
}

/// Whether a value of `kind` is as wide as an `int` on every face.
pub fn is_int(kind: Kind, wide: bool) -> bool {
    match kind {
        Kind::Integer(integer) => matches!(integer.c_types[usize::from(wide)], "int" | "MPI_Fint"),
        _ => matches!(kind, Kind::Family(_) | Kind::Range),
    }
}

fn kind(kind: Kind) -> String {
    match kind {
        Kind::Integer(integer) => integer.if_negative.map_or("Kind::Integer".into(), |class| {
            format!("Kind::Natural({})", error_class(class))
        }),
        Kind::Family("errorcode") => "Kind::ErrorCode".into(),
        Kind::Family(name) => format!("Kind::Family(family::{})", name.to_uppercase()),
        Kind::Handle(name) => format!("Kind::Handle(HandleKind::{})", camel_case(name)),
        _ => "Kind::Address".into(),
    }
}
