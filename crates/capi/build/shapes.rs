//! Which Rust type carries each parameter to a body.

use ferry_c_declarations::{Direction, Function, Kind, Parameter};

use crate::camel_case;

/// One parameter of a body.
pub struct Shape {
    name: &'static str,
    /// The type that the body usually declares.
    declared: String,
    /// The expression that makes the unchecked argument from `args`.
    pub expression: String,
}

/// The head of the body of `function`, for whoever writes it.
pub fn signature(function: &Function) -> String {
    let first = if function.is("anytime") || function.is("tool") {
        "face: &'static Face"
    } else {
        "call: &mut Call"
    };
    let rest: String = shapes(function)
        .iter()
        .map(|shape| format!(", {}: {}", shape.name, shape.declared))
        .collect();
    format!(
        "pub(crate) fn {}({first}{rest}) -> Result<()> {{}} // {}\n",
        function.body, function.name
    )
}

/// The parameters of the body of `function`. An address, a count and a datatype in a row are one `Data`.
pub fn shapes(function: &Function) -> Vec<Shape> {
    let mut shapes = Vec::new();
    let mut index = 0;
    while let rest @ [first, ..] = &function.parameters[index..] {
        if starts_with_data(rest) {
            let expression = format!("Data::new(args, {index})");
            shapes.push(Shape { name: first.name, declared: "Data".into(), expression });
            index += 3;
        } else if function.is("collective") && first.kind == Kind::Handle("comm") {
            let expression = format!("Launch::new(args, {index})");
            shapes.push(Shape { name: "on", declared: "Launch".into(), expression });
            break;
        } else {
            shapes.push(shape(function, index));
            index += 1;
        }
    }
    shapes
}

fn starts_with_data(parameters: &[Parameter]) -> bool {
    let [address, count, datatype, ..] = parameters else { return false };
    address.kind == Kind::Buffer
        && matches!(count.kind, Kind::Integer(integer) if integer.name == "count" && count.length.is_none())
        && datatype.kind == Kind::Handle("datatype")
}

fn shape(function: &Function, index: usize) -> Shape {
    let parameter = &function.parameters[index];
    let written = parameter.direction != Direction::In;
    let arg = format!("args.at({index})");
    let plain = |name: &str| (name.to_owned(), format!("{name}::new({arg})"));
    let value = value_type(parameter);
    let (declared, expression) = match (parameter.kind, parameter.length) {
        (Kind::Buffer, _) => plain("Address"),
        (Kind::Callback(_), _) => plain("Callback"),
        (Kind::Status | Kind::FortranStatus | Kind::F08Status, _) => plain("CStatus"),
        (Kind::String, limit) if written => {
            let limit =
                limit.map_or("None".into(), |name| format!("Some(crate::constants::{name})"));
            ("TextOut".into(), format!("TextOut::new({arg}, {limit})"))
        }
        (_, Some(length)) => {
            let counter = function.parameters.iter().position(|other| other.name == length);
            let declared = if counter.is_some() && !written { "Vec" } else { "Array" };
            let counter =
                counter.map_or("None".into(), |counter| format!("Some(args.at({counter}))"));
            (format!("{declared}<{value}>"), format!("Array::<{value}>::new({arg}, {counter})"))
        }
        _ if written => {
            let name = if parameter.direction == Direction::Out { "Out" } else { "InOut" };
            (format!("{name}<{value}>"), format!("Out::<{value}>::new({arg})"))
        }
        _ => (value.replace("InfoId", "Info"), format!("In::<{value}>::new({arg})")),
    };
    Shape { name: parameter.name, declared, expression }
}

fn value_type(parameter: &Parameter) -> String {
    match parameter.kind {
        Kind::Handle(_) if parameter.any => "Object",
        Kind::Handle("datatype") => "TypeId",
        Kind::Handle(kind) => return format!("{}Id", camel_case(kind)),
        Kind::Integer(integer) if integer.if_negative.is_some() => "usize",
        Kind::Integer(integer) => match integer.name {
            "flag" => "bool",
            "int" | "fint" => "i32",
            "offset" => "i64",
            _ => "isize",
        },
        Kind::Family(_) => "i32",
        Kind::Range => "[i32; 3]",
        Kind::Token(_) => "isize",
        Kind::String => "&CStr",
        Kind::Strings => "Vec<&CStr>",
        _ => "*mut c_void",
    }
    .into()
}
