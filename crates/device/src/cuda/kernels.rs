//! The kernels, as PTX that the driver compiles for the GPU at hand.

use ferry_datatype::{Operator, Predefined};

/// How many moves one launch takes. They are its arguments, which may not pass 4 KiB.
pub const MOVES_PER_LAUNCH: usize = 64;
/// The sizes of the loads and stores that a move may use, the largest first.
pub const UNITS: [usize; 3] = [8, 4, 1];

const OPERATORS: [Operator; 4] = [Operator::Sum, Operator::Prod, Operator::Min, Operator::Max];
const TYPES: [&str; 6] = ["s32", "u32", "s64", "u64", "f32", "f64"];

pub fn move_name(unit: usize) -> String {
    format!("move_{unit}")
}

/// `None` unless a kernel applies `operator` to such elements.
pub fn reduction_name(operator: Operator, element: Predefined) -> Option<String> {
    use Predefined::*;
    let kind = match element {
        Int | Int32 | Integer | Integer4 => "s32",
        Unsigned | Uint32 => "u32",
        Long | LongLong | Int64 | Integer8 | Aint | Offset | Count => "s64",
        UnsignedLong | UnsignedLongLong | Uint64 => "u64",
        Float | Real | Real4 => "f32",
        Double | DoublePrecision | Real8 => "f64",
        _ => return None,
    };
    OPERATORS.contains(&operator).then(|| name_of(operator, kind))
}

pub fn source() -> String {
    let moves = UNITS.map(|unit| {
        include_str!("move.ptx")
            .replace("@TABLE_BYTES@", &(MOVES_PER_LAUNCH * size_of::<[usize; 6]>()).to_string())
            .replace("@BYTES@", &unit.to_string())
            .replace("@BITS@", &(8 * unit).to_string())
    });
    let reductions = OPERATORS.into_iter().flat_map(|it| TYPES.map(|kind| reduction(it, kind)));
    let header = ".version 6.0\n.target sm_50\n.address_size 64\n".to_owned();
    [header].into_iter().chain(moves).chain(reductions).collect()
}

fn name_of(operator: Operator, kind: &str) -> String {
    format!("{}_{kind}", operator.name())
}

fn reduction(operator: Operator, kind: &str) -> String {
    // As on the host, a NaN gives the right operand, which PTX's own `min` and `max` would not.
    let choice = |order| {
        format!(
            "setp.{order}.{kind} %takes_left, %left, %right;\n    \
             selp.{kind} %result, %left, %right, %takes_left;"
        )
    };
    let arithmetic = |instruction| format!("{instruction}.{kind} %result, %left, %right;");
    let combine = match (operator, kind.starts_with('f')) {
        (Operator::Sum, true) => arithmetic("add.rn"),
        (Operator::Sum, false) => arithmetic("add"),
        (Operator::Prod, true) => arithmetic("mul.rn"),
        (Operator::Prod, false) => arithmetic("mul.lo"),
        (Operator::Min, _) => choice("lt"),
        _ => choice("gt"),
    };
    include_str!("reduce.ptx")
        .replace("@NAME@", &name_of(operator, kind))
        .replace("@TYPE@", kind)
        .replace("@BYTES@", if kind.ends_with("32") { "4" } else { "8" })
        .replace("@COMBINE@", &combine)
}
