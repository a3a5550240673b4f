//! Writes the entry point that joins a C function to its body.

use ferry_c_declarations::{Direction, Function, Kind, Parameter};

use crate::camel_case;
use crate::constants::error_class;
use crate::shapes::shapes;

/// The entry point of `function`, whose body is at `body`. A hot one is generic over the face and the form,
/// and gets its arguments from a closure, so that those of a call that succeeds need never be in memory.
pub fn entry(function: &Function, number: usize, body: &str) -> String {
    let (name, description) = (entry_name(function), description(function, number));
    let arguments: String =
        shapes(function).iter().map(|shape| format!(", {}.accept()?", shape.expression)).collect();
    if function.is("hot") {
        return format!(
            "#[inline(always)]
pub unsafe fn {name}<A: crate::Abi, const WIDE: bool>(words: impl Fn() -> [Word; {count}]) -> c_int {{
    {description}
    #[inline(never)]
    fn raise(face: &'static Face, wide: bool, words: impl Fn() -> [Word; {count}], error: Error, blamed: Option<Object>) -> c_int {{
        crate::failure::raise(Args {{ face, function: FUNCTION, wide, words: &words() }}, error, blamed)
    }}
    #[inline(never)]
    fn aside(face: &'static Face, wide: bool, words: &[Word]) -> c_int {{
        run_watched(Args {{ face, function: FUNCTION, wide, words }}, |call, args| {body}(call{arguments}))
    }}
    let Some(process) = crate::lifecycle::unwatched() else {{
        std::hint::cold_path();
        return aside(A::FACE, WIDE, &words());
    }};
    let args = Args {{ face: A::FACE, function: FUNCTION, wide: WIDE, words: &words() }};
    let Err((error, blamed)) = attempt(process, args, #[inline(always)] |call, args| {body}(call{arguments})) else {{
        return MPI_SUCCESS;
    }};
    std::hint::cold_path();
    raise(A::FACE, WIDE, words, error, blamed)
}}\n",
            count = function.parameters.len()
        );
    }
    let (result, run) = match function.returns {
        Some(Kind::Double) => ("f64", format!("{body}(args)")),
        Some(_) => ("Word", format!("{body}(args)")),
        None if function.is("tool") => {
            ("c_int", format!("run_tool(args, |args| {body}(args.face{arguments}))"))
        }
        None if function.is("anytime") => {
            ("c_int", format!("run_anytime(args, |args| {body}(args.face{arguments}))"))
        }
        None => ("c_int", format!("run(args, |call, args| {body}(call{arguments}))")),
    };
    format!(
        "pub unsafe fn {name}(face: &'static Face, wide: bool, words: &[Word]) -> {result} {{
    {description}
    let args = Args {{ face, function: FUNCTION, wide, words }};
    {run}
}}\n"
    )
}

/// The function's line of the table, as a constant.
fn description(function: &Function, number: usize) -> String {
    let parameters: String = function.parameters.iter().map(parameter).collect();
    let returns = function.returns.map_or("Kind::ErrorCode".into(), kind);
    let makes_object = function.parameters.iter().any(|parameter| {
        parameter.direction == Direction::Out
            && matches!(parameter.kind, Kind::Handle(kind) if kind != "request")
    });
    let makes_request = function.parameters.iter().any(|parameter| {
        parameter.direction == Direction::Out && matches!(parameter.kind, Kind::Handle("request"))
    });
    format!(
        "const FUNCTION: &Function = &Function {{ number: {number}, name: {:?}, returns: {returns}, makes_object: {makes_object}, \
         makes_request: {makes_request}, is_hot: {}, is_local: {}, parameters: &[{parameters}] }};",
        function.name,
        function.is("hot"),
        function.is("local")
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
