//! Writes the macros with which a face defines its symbols.

use ferry_c_declarations::{Constants, Direction, FACES, Function, Kind};

use crate::camel_case;
use crate::entries::{entry_name, is_int};

/// One macro for each face, which exports `functions` and their profiling twins.
pub fn functions(functions: &[&Function]) -> String {
    let for_face = |face: &&str| {
        let present = functions.iter().filter(|function| function.is_on(face));
        let items: String =
            present.flat_map(|f| f.forms().into_iter().map(|form| export(f, form))).collect();
        format!(
            "/// Exports the functions of the `{face}` face, which `$abi` describes.
#[macro_export]
macro_rules! export_{face} {{ ($abi:ty) => {{
type Handle = <$abi as $crate::Abi>::Handle;
const FACE: &$crate::Face = <$abi as $crate::Abi>::FACE;
/// Tells the other faces that this one is loaded.
#[unsafe(export_name = \"ferry_mpi_face\")] static FLAVOR: $crate::Flavor = FACE.flavor;
$crate::export_fortran_support!();
{items}}} }}\n"
        )
    };
    FACES.iter().map(for_face).collect()
}

fn export(function: &Function, (name, wide): (String, bool)) -> String {
    let (mut declared, mut passed, mut words) = (String::new(), String::new(), String::new());
    for (index, parameter) in function.parameters.iter().enumerate() {
        if parameter.wide_only && !wide {
            words += "0, ";
            continue;
        }
        let by_value = parameter.direction == Direction::In && parameter.length.is_none();
        declared += &format!(
            "a{index}: {}, ",
            if by_value { rust_type(parameter.kind, wide) } else { "isize" }
        );
        passed += &format!("a{index}, ");
        words += &format!("a{index} as isize, ");
    }
    let returns = function.returns.map_or("i32", |kind| rust_type(kind, wide));
    let entry = match entry_name(function) {
        name if function.is("hot") => format!("{name}::<$abi, {wide}>(move || [{words}])"),
        name => format!("{name}(FACE, {wide}, &[{words}])"),
    };
    // A C++ error handler may throw through these frames, hence `C-unwind`.
    let define = |attribute: &str, name: &str, body: &str| {
        format!(
            "#[{attribute}] unsafe extern \"C-unwind\" fn {name}({declared}) -> {returns} {{ unsafe {{ {body} }} }}\n"
        )
    };
    let exported = |prefix, body| define("unsafe(no_mangle)", &format!("{prefix}{name}"), body);
    let body = format!("$crate::entries::{entry} as _");
    if !function.is("glance") {
        return exported("P", &body) + &exported("", &format!("P{name}({passed})"));
    }
    // A jump from one name to the other would be a tenth of such a call.
    let glance = format!(
        "if $crate::glance::{}(FACE, {wide}, [{words}]).is_some() {{ return 0 }} \
         ::std::hint::cold_path(); whole_{name}({passed})",
        function.body
    );
    "#[allow(non_snake_case)]".to_owned()
        + &define("inline(never)", &format!("whole_{name}"), &body)
        + &exported("P", &glance)
        + &exported("", &glance)
}

fn rust_type(kind: Kind, wide: bool) -> &'static str {
    match kind {
        Kind::Double => "f64",
        Kind::Handle(name) if name != "file" => "Handle",
        _ if is_int(kind, wide) => "i32",
        _ => "isize",
    }
}

/// The macro that defines the objects whose addresses are Open MPI's predefined handles.
pub fn objects(constants: &Constants) -> String {
    let (mut statics, mut arms) = (String::new(), String::new());
    for handles in &constants.handles {
        let kind = format!("$crate::HandleKind::{}", camel_case(handles.kind));
        // Programs hold copies of these objects, so the sizes are part of the ABI.
        let size = match handles.kind {
            "group" | "info" | "message" | "request" => 256,
            "errhandler" => 1024,
            "file" => 1536,
            "op" => 2048,
            _ => 512,
        };
        for (index, handle) in handles.members.iter().enumerate() {
            let (Some(symbol), Some(integer)) = (handle.symbol, handle.constant.values[2]) else {
                continue;
            };
            statics += &format!(
                "#[unsafe(no_mangle)] static mut {symbol}: [u64; {size} / 8] = $crate::predefined_object({kind}, {index});\n"
            );
            arms += &format!("({kind}, {integer}) => &raw const {symbol} as isize,\n");
        }
    }
    format!(
        "/// Exports Open MPI's predefined objects, and defines `$address` for [`HandleStyle::Address`].
#[macro_export]
macro_rules! export_predefined_objects {{ ($address:ident) => {{
{statics}#[inline] fn $address(kind: $crate::HandleKind, integer: i32) -> isize {{ match (kind, integer) {{ {arms} _ => 0 }} }}
}} }}\n"
    )
}
