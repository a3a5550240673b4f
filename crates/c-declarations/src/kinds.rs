//! What a parameter can be.

use crate::Constants;

/// The meaning of a parameter, which decides its C type, its checks and its translation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A number that means the same in every ABI.
    Integer(&'static Integer),
    /// An `int` that is translated by the named family of constants.
    Family(&'static str),
    /// A handle of the named kind, such as `comm`.
    Handle(&'static str),
    /// A pointer-sized handle of the tool interface, such as `cvar_handle`.
    Token(&'static str),
    /// A function pointer of the named C type.
    Callback(&'static str),
    /// The address of user data, which may be a sentinel such as `MPI_IN_PLACE`.
    Buffer,
    /// An address that MPI keeps or hands back without looking behind it.
    Pointer,
    /// The value of an attribute: a pointer in C, an integer in Fortran.
    Attribute,
    /// A string that ends in a zero byte.
    String,
    /// A list of strings that ends in a null pointer.
    Strings,
    /// Three `int`s: first rank, last rank and stride.
    Range,
    /// An `MPI_Status`.
    Status,
    /// A status as Fortran's array of integers.
    FortranStatus,
    /// An `MPI_F08_status`.
    F08Status,
    /// A number of seconds.
    Double,
}

/// A kind of number.
#[derive(Debug, PartialEq)]
pub struct Integer {
    /// Its name in the function table.
    pub name: &'static str,
    /// Its C type in the plain form and in the `_c` form.
    pub c_types: [&'static str; 2],
    /// The error class that a negative value raises, if it may not be negative.
    pub if_negative: Option<&'static str>,
}

const fn integer(
    name: &'static str,
    c_types: [&'static str; 2],
    if_negative: Option<&'static str>,
) -> Integer {
    Integer { name, c_types, if_negative }
}

static INTEGERS: [Integer; 14] = [
    integer("int", ["int", "int"], None),
    integer("fint", ["MPI_Fint", "MPI_Fint"], None),
    integer("flag", ["int", "int"], None),
    integer("natural", ["int", "int"], Some("MPI_ERR_ARG")),
    integer("length", ["int", "int"], Some("MPI_ERR_COUNT")),
    integer("count", ["int", "MPI_Count"], Some("MPI_ERR_COUNT")),
    integer("size", ["int", "MPI_Count"], Some("MPI_ERR_ARG")),
    integer("step", ["int", "MPI_Count"], None),
    integer("displ", ["int", "MPI_Aint"], None),
    integer("aint", ["MPI_Aint", "MPI_Aint"], None),
    integer("extent", ["MPI_Aint", "MPI_Count"], None),
    integer("large", ["MPI_Count", "MPI_Count"], None),
    integer("large_count", ["MPI_Count", "MPI_Count"], Some("MPI_ERR_COUNT")),
    integer("offset", ["MPI_Offset", "MPI_Offset"], None),
];

const TOKENS: [&str; 6] =
    ["enum", "cvar_handle", "pvar_handle", "pvar_session", "event_registration", "event_instance"];

impl Kind {
    pub(crate) fn parse(word: &'static str, constants: &Constants) -> Option<Self> {
        if let Some(integer) = INTEGERS.iter().find(|integer| integer.name == word) {
            return Some(Self::Integer(integer));
        }
        Some(match word {
            "buffer" => Self::Buffer,
            "pointer" => Self::Pointer,
            "attribute" => Self::Attribute,
            "string" => Self::String,
            "strings" => Self::Strings,
            "range" => Self::Range,
            "status" => Self::Status,
            "f_status" => Self::FortranStatus,
            "f08_status" => Self::F08Status,
            "double" => Self::Double,
            _ if word.starts_with("MPI_") => Self::Callback(word),
            _ if TOKENS.contains(&word) => Self::Token(word),
            _ if constants.handles.iter().any(|handles| handles.kind == word) => Self::Handle(word),
            _ if constants.families.iter().any(|family| family.name == word) => Self::Family(word),
            _ => return None,
        })
    }

    /// The C type of one value, in the plain or the `_c` form.
    pub fn c_type(self, wide: bool) -> String {
        match self {
            Self::Integer(integer) => integer.c_types[usize::from(wide)].into(),
            Self::Family(name @ ("cb_safety" | "source_order")) | Self::Token(name) => {
                format!("MPI_T_{name}")
            }
            Self::Family(_) | Self::Range => "int".into(),
            Self::Handle(name) => format!("MPI_{}{}", name[..1].to_uppercase(), &name[1..]),
            Self::Callback(name @ ("MPI_User_function" | "MPI_Datarep_conversion_function"))
                if wide =>
            {
                format!("{name}_c")
            }
            Self::Callback(name) => name.into(),
            Self::Buffer | Self::Pointer | Self::Attribute => "void".into(),
            Self::String => "char".into(),
            Self::Strings => "char *".into(),
            Self::Status => "MPI_Status".into(),
            Self::FortranStatus => "MPI_Fint".into(),
            Self::F08Status => "MPI_F08_status".into(),
            Self::Double => "double".into(),
        }
    }
}
