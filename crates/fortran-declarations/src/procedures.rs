//! Which C functions Fortran has, and how its forms of them differ.

use std::sync::LazyLock;

use ferry_c_declarations::{Direction, FACES, Function, Kind, Parameter, column};

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(ferry_c_declarations::functions);

/// The calls that MPI-2 deprecated and `mpi_f08` lacks. Their attributes are default integers.
const OLD_ATTRIBUTE_CALLS: [&str; 5] =
    ["MPI_Attr_delete", "MPI_Attr_get", "MPI_Attr_put", "MPI_Keyval_create", "MPI_Keyval_free"];

/// How a program reaches a procedure.
#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    /// `mpif.h` or `use mpi`, which share their symbols. A buffer is an address.
    Classic,
    /// `use mpi_f08`. A buffer is gfortran's array descriptor.
    F08,
    /// `use mpi_f08` where a buffer is an address, as in Open MPI and for other compilers. It has no large counts.
    F08Plain,
}

impl Interface {
    /// Those whose procedures are exported on `face`. Its modules are built on the first two.
    pub fn all_on(face: &str) -> &'static [Self] {
        match face {
            "openmpi" => &[Self::Classic, Self::F08Plain],
            _ => &[Self::Classic, Self::F08, Self::F08Plain],
        }
    }

    /// Whether handles are derived types.
    pub fn is_f08(self) -> bool {
        self != Self::Classic
    }
}

/// One specific procedure.
pub struct Procedure {
    /// The C function that it calls.
    pub function: &'static Function,
    /// Whether that is the `_c` form.
    pub large: bool,
    /// The interface that it belongs to.
    pub interface: Interface,
    face: &'static str,
}

/// The procedures of `interface` on `face`, but for those that MPI-3.0 removed.
pub fn procedures(face: &str, interface: Interface) -> Vec<Procedure> {
    let (mut all, face) = (Vec::new(), FACES[column(face)]);
    for function in FUNCTIONS.iter().filter(|it| it.is_on(face) && is_in_fortran(it)) {
        let [small, large] =
            [false, true].map(|large| Procedure { function, large, interface, face });
        match interface {
            // The standard gave these a large count from the start. The peers read a default integer.
            Interface::Classic if face == "standard" && small.is_partitioned() => all.push(large),
            Interface::Classic => all.push(small),
            _ if small.has_old_attributes() => {}
            _ if small.is_only_large() => all.push(large),
            Interface::F08 if function.is("large") && large.differs_from(&small) => {
                all.extend([small, large])
            }
            _ => all.push(small),
        }
    }
    all
}

fn is_in_fortran(function: &Function) -> bool {
    let name = function.name;
    let is_only_in_c =
        function.is("tool") || name.ends_with("_toint") || name.ends_with("_fromint");
    let is_wanted_extra =
        name.starts_with("MPIX_") || matches!(name, "MPI_Status_f2f08" | "MPI_Status_f082f");
    !is_only_in_c && !function.is("refused") && (!function.is("extra") || is_wanted_extra)
}

impl Procedure {
    /// The name that programs call.
    pub fn generic_name(&self) -> String {
        // Callbacks cannot tell two specific procedures apart.
        if self.has_callback() { self.c_name() } else { self.function.name.into() }
    }

    /// The name that the standard gives it for profiling.
    pub fn specific_name(&self) -> String {
        let stem = if self.is_only_large() { self.function.name.into() } else { self.c_name() };
        match self.interface {
            Interface::Classic => self.function.name.into(),
            Interface::F08 if self.has_buffer() => format!("{stem}_f08ts"),
            _ => format!("{stem}_f08"),
        }
    }

    /// The specific name of its profiling twin.
    pub fn twin_name(&self) -> String {
        let name = format!("P{}", self.specific_name());
        if self.face == "mpich" && self.interface.is_f08() {
            name.replacen('_', "R_", 1)
        } else {
            name
        }
    }

    /// Its name for the linker, if it is `BIND(C)`: only then does gfortran never pass a copy of a section.
    pub fn binding_label(&self, prefix: &str) -> Option<String> {
        let is_bound = (self.face, self.interface) == ("standard", Interface::F08)
            && self.has_buffer()
            && self.buffers_outlast_call();
        is_bound.then(|| format!("{prefix}{}_cdesc", self.c_name()).to_lowercase())
    }

    /// The name of the C function.
    pub fn c_name(&self) -> String {
        format!("{}{}", self.function.name, if self.large { "_c" } else { "" })
    }

    /// The Rust function behind it, which interfaces share where their arguments look the same.
    pub fn entry_name(&self) -> String {
        let differs = (self.interface == Interface::F08 && self.has_buffer())
            || (self.interface.is_f08() && self.parameters().any(|it| self.is_detached_buffer(it)));
        let suffix = if differs { "_f08" } else { "" };
        format!("ferry_{}{suffix}", self.c_name().to_lowercase())
    }

    /// The parameters of the C function.
    pub fn c_parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        self.function.parameters.iter().filter(|parameter| self.large || !parameter.wide_only)
    }

    /// The parameters in Fortran, without `ierror`.
    pub fn parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        self.c_parameters().filter(|parameter| !self.is_absent(parameter))
    }

    /// Whether Fortran leaves out this parameter of C.
    pub fn is_absent(&self, parameter: &Parameter) -> bool {
        matches!(parameter.name, "argc" | "argv") && self.function.name != "MPI_Comm_spawn"
    }

    /// Whether the arguments end in `ierror`.
    pub fn has_ierror(&self) -> bool {
        self.function.returns.is_none()
    }

    /// Whether an integer, an attribute or a callback's state has 64 bits.
    pub fn is_wide(&self, parameter: &Parameter) -> bool {
        match parameter.kind {
            Kind::Integer(_) => !matches!(&*parameter.kind.c_type(self.large), "int" | "MPI_Fint"),
            Kind::Attribute | Kind::Pointer => !self.has_old_attributes(),
            _ => false,
        }
    }

    /// Whether the parameter takes data of any type.
    pub fn is_buffer(&self, parameter: &Parameter) -> bool {
        parameter.kind == Kind::Buffer && !parameter.name.starts_with("logical_")
    }

    /// Whether the parameter receives the address of a buffer that was attached.
    pub fn is_detached_buffer(&self, parameter: &Parameter) -> bool {
        parameter.name == "buffer_addr"
    }

    /// Whether the parameter receives the address of memory that MPI has allocated.
    pub fn is_allocation(&self, parameter: &Parameter) -> bool {
        parameter.name == "baseptr"
    }

    /// Whether any parameter takes data of any type.
    pub fn has_buffer(&self) -> bool {
        self.parameters().any(|parameter| self.is_buffer(parameter))
    }

    /// Whether any parameter is a procedure.
    pub fn has_callback(&self) -> bool {
        self.parameters().any(|parameter| matches!(parameter.kind, Kind::Callback(_)))
    }

    /// Whether it returns a request.
    pub fn makes_request(&self) -> bool {
        self.parameters()
            .any(|it| it.kind == Kind::Handle("request") && it.direction == Direction::Out)
    }

    /// Whether it sets up a partitioned send or receive.
    pub fn is_partitioned(&self) -> bool {
        self.parameters().any(|parameter| parameter.name == "partitions")
    }

    /// Whether it works on a window.
    pub fn has_window(&self) -> bool {
        self.parameters().any(|parameter| parameter.kind == Kind::Handle("win"))
    }

    /// Whether its buffers are in use, or their addresses known, beyond the call.
    pub fn buffers_outlast_call(&self) -> bool {
        let words = ["_begin", "_end", "_attach", "_address"];
        self.makes_request()
            || self.has_window()
            || words.iter().any(|word| self.function.name.contains(word))
    }

    /// Whether its attributes are default integers.
    pub fn has_old_attributes(&self) -> bool {
        OLD_ATTRIBUTE_CALLS.contains(&self.function.name)
    }

    /// Whether the C function has a `_c` form, which in Fortran would be this procedure again.
    pub fn is_its_own_large_form(&self) -> bool {
        self.function.is("large") && !Self { large: !self.large, ..*self }.differs_from(self)
    }

    /// Whether its one form in `mpi_f08` has a large count, under the plain name.
    fn is_only_large(&self) -> bool {
        self.is_partitioned() && (self.face, self.interface) != ("standard", Interface::F08)
    }

    /// Addresses and counts are of one kind, so some `_c` forms are the plain form again.
    fn differs_from(&self, other: &Self) -> bool {
        self.has_callback() || self.parameters().any(|it| self.is_wide(it) != other.is_wide(it))
    }
}
