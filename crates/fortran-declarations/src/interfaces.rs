//! Writes the interface blocks of the modules.

use std::collections::BTreeMap;

use ferry_c_declarations::{Direction, Kind, Parameter};

use crate::{Interface, Procedure, procedures};

/// The interfaces of all procedures and of their profiling twins.
pub fn interfaces(face: &str, interface: Interface) -> String {
    let mut generics = BTreeMap::<String, String>::new();
    let all = procedures(face, interface);
    let is_declared = |name: &str| !name.starts_with("MPIX_") || name.starts_with("MPIX_Comm_");
    for procedure in all.iter().filter(|it| is_declared(it.function.name)) {
        for prefix in ["", "P"] {
            let body = Body { procedure, prefix, takes_c_pointer: interface.is_f08() };
            let has_twin = interface == Interface::Classic
                && procedure.parameters().any(|parameter| procedure.is_allocation(parameter));
            // A classic procedure is not generic, so that it can be passed as an argument.
            let is_generic = interface.is_f08() || has_twin;
            let name = if is_generic {
                prefix.to_owned() + &procedure.generic_name()
            } else {
                String::new()
            };
            let bodies = generics.entry(name).or_default();
            *bodies += &body.text();
            bodies.extend(has_twin.then(|| Body { takes_c_pointer: true, ..body }.text()));
        }
    }
    generics
        .iter()
        .map(|(name, bodies)| format!("interface {name}\n{bodies}end interface\n"))
        .collect()
}

struct Body<'a> {
    procedure: &'a Procedure,
    prefix: &'a str,
    /// Whether an address that MPI returns is a `TYPE(C_PTR)`.
    takes_c_pointer: bool,
}

impl Body<'_> {
    fn text(&self) -> String {
        let procedure = self.procedure;
        let suffix = if self.takes_c_pointer && !self.is_f08() { "_cptr" } else { "" };
        let stem =
            if self.prefix.is_empty() { procedure.specific_name() } else { procedure.twin_name() };
        let name = stem + suffix;
        let mut names: Vec<_> = procedure.parameters().map(|parameter| parameter.name).collect();
        let mut lines: Vec<_> = procedure.parameters().map(|it| self.declaration(it)).collect();
        if procedure.has_ierror() {
            names.push("ierror");
            let attributes = if self.is_f08() { ", optional, intent(out)" } else { "" };
            lines.push(format!("integer{attributes} :: ierror"));
        }
        let result = match procedure.function.returns {
            Some(Kind::Double) => Some("double precision"),
            Some(kind) if kind.c_type(false) == "MPI_Aint" => Some("integer(MPI_ADDRESS_KIND)"),
            _ => None,
        };
        lines.extend(result.map(|declared| format!("{declared} :: {name}")));
        let unit = if result.is_some() { "function" } else { "subroutine" };
        let (names, lines) = (names.join(", &\n    "), lines.join("\n"));
        let label = procedure.binding_label(self.prefix);
        let binding = label.map_or(String::new(), |label| format!(" bind(C, name='{label}')"));
        format!("{unit} {name}({names}){binding}\nimport\nimplicit none\n{lines}\nend {unit}\n")
    }

    fn declaration(&self, parameter: &Parameter) -> String {
        let (procedure, name) = (self.procedure, parameter.name);
        if procedure.is_buffer(parameter)
            || procedure.is_detached_buffer(parameter) && !self.is_f08()
        {
            return self.buffer(parameter);
        }
        match parameter.kind {
            Kind::Callback(_) if self.is_f08() => {
                format!("procedure({}) :: {name}", parameter.kind.c_type(procedure.large))
            }
            Kind::Callback(_) => format!("external :: {name}"),
            _ if self.is_unchecked(parameter) => unchecked(&self.type_of(parameter), name),
            _ => {
                let (declared, intent) = (self.type_of(parameter), self.intent(parameter));
                format!("{declared}{intent} :: {name}{}", self.shape(parameter))
            }
        }
    }

    /// Programs written for MPICH's module pass a scalar for the ignored arrays of the `v` and `w` collectives,
    /// and an array for their datatypes.
    fn is_unchecked(&self, parameter: &Parameter) -> bool {
        let is_per_rank = |parameter: &Parameter| parameter.length == Some("");
        !self.is_f08()
            && self.procedure.function.is("collective")
            && self.procedure.parameters().any(is_per_rank)
            && (is_per_rank(parameter) || parameter.kind == Kind::Handle("datatype"))
    }

    fn buffer(&self, parameter: &Parameter) -> String {
        let name = parameter.name;
        // Without TARGET, gfortran assumes that the address is forgotten when the call returns.
        let outlasts = self.procedure.buffers_outlast_call();
        if self.procedure.interface != Interface::F08 {
            return unchecked(if outlasts { "type(*), target" } else { "type(*)" }, name);
        }
        let is_read = parameter.constant && name != "location";
        let intent = if is_read { ", intent(in)" } else { "" };
        let lasting = if outlasts { ", asynchronous, target" } else { "" };
        format!("type(*){intent}{lasting} :: {name}(..)")
    }

    fn type_of(&self, parameter: &Parameter) -> String {
        let procedure = self.procedure;
        match parameter.kind {
            Kind::Buffer => "logical".into(),
            Kind::Integer(integer) if integer.name == "flag" => "logical".into(),
            Kind::Integer(_) if procedure.is_wide(parameter) => {
                match &*parameter.kind.c_type(procedure.large) {
                    "MPI_Aint" => "integer(MPI_ADDRESS_KIND)".into(),
                    "MPI_Offset" => "integer(MPI_OFFSET_KIND)".into(),
                    _ => "integer(MPI_COUNT_KIND)".into(),
                }
            }
            Kind::Pointer if parameter.direction == Direction::Out && self.takes_c_pointer => {
                "type(c_ptr)".into()
            }
            _ if procedure.is_wide(parameter) => "integer(MPI_ADDRESS_KIND)".into(),
            Kind::Handle(_) | Kind::Status if self.is_f08() => {
                format!("type({})", parameter.kind.c_type(false))
            }
            Kind::F08Status => "type(MPI_Status)".into(),
            Kind::String | Kind::Strings => "character(len=*)".into(),
            _ => "integer".into(),
        }
    }

    /// What a call may leave unwritten, or may be given as a sentinel, has no intent.
    fn intent(&self, parameter: &Parameter) -> &'static str {
        let is_sentinel = parameter.kind == Kind::Status
            || parameter.name.ends_with("weights")
            || parameter.name == "array_of_errcodes";
        match parameter.direction {
            _ if !self.is_f08() => "",
            _ if self.procedure.function.name == "MPI_Cancel" => ", intent(in)",
            Direction::In => ", intent(in)",
            Direction::InOut => ", intent(inout)",
            Direction::Out if is_sentinel => "",
            Direction::Out => ", intent(out)",
        }
    }

    fn shape(&self, parameter: &Parameter) -> &'static str {
        match (parameter.kind, parameter.length) {
            (Kind::Status, None) if !self.is_f08() => "(MPI_STATUS_SIZE)",
            (Kind::Status, Some(_)) if !self.is_f08() => "(MPI_STATUS_SIZE, *)",
            (Kind::FortranStatus, _) => "(MPI_STATUS_SIZE)",
            (Kind::Range, _) => "(3, *)",
            (Kind::Strings, None) => "(*)",
            (Kind::Strings, Some(_)) => "(count, *)",
            (Kind::String, _) if parameter.direction == Direction::Out => "",
            (_, Some(_)) => "(*)",
            (_, None) => "",
        }
    }

    fn is_f08(&self) -> bool {
        self.procedure.interface.is_f08()
    }
}

/// An array that takes any argument, in the words of gfortran, of Intel's compilers and of the rest.
fn unchecked(declared: &str, name: &str) -> String {
    format!(
        "{declared} :: {name}(*)\n!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n\
         !DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n!DIR$ IGNORE_TKR {name}"
    )
}
