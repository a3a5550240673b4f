//! The variables that gfortran made for a peer's modules, and that programs built on those refer to.

use ferry_c_declarations::Kind;

use crate::constants::handles;

/// A variable's name, its size, and its contents in assembly.
pub(crate) struct Variable(pub(crate) String, usize, String);

/// Assembly that defines them.
pub fn peer_data(face: &str) -> String {
    let define = |Variable(name, size, contents): Variable| {
        format!(
            ".globl {name}\n.type {name}, %object\n.size {name}, {size}\n.balign 8\n{name}: {contents}\n"
        )
    };
    let definitions: String = variables(face).into_iter().map(define).collect();
    format!(".section .note.GNU-stack, \"\", %progbits\n.data\n{definitions}")
}

pub(crate) fn variables(face: &str) -> Vec<Variable> {
    let mut all = Vec::new();
    for (name, _, value) in handles(face) {
        let names = constant_names(face, &name.to_lowercase());
        all.extend(names.into_iter().map(|name| Variable(name, 4, format!(".long {value}"))));
    }
    for (module, name, size) in derived_types(face) {
        let part = |what| format!("__{module}_MOD___{what}_{name}");
        // A polymorphic value points to this: a hash, the size, no parent, and how to make and copy one.
        let table = format!(
            ".long {}, 0\n.quad {size}, 0, {}, ferry_copy_{size}, 0, 0",
            type_hash(&name),
            part("def_init")
        );
        all.push(Variable(part("def_init"), size, format!(".zero {size}")));
        all.push(Variable(part("vtab"), 56, table));
    }
    all
}

/// Each one's module, gfortran's name for it, and its size.
pub(crate) fn derived_types(face: &str) -> Vec<(&'static str, String, usize)> {
    let (modules, status_size): (&[&str], _) = match face {
        "mpich" => (&["mpi_constants", "mpi_f08_types"], 20),
        "openmpi" => (&["mpi_types", "mpi_f08_types"], 24),
        _ => (&[], 0),
    };
    let table = ferry_c_declarations::constants();
    let types = table.handles.iter().map(|handles| (Kind::Handle(handles.kind), 4));
    let in_each_module = |(kind, size): (Kind, usize)| {
        let name = kind.c_type(false)[1..].to_lowercase();
        modules.iter().map(move |&module| (module, format!("{module}_M{name}"), size))
    };
    // A program that imports the tables of C's pointers from a module makes none of its own.
    let with_pointers = [("mpich", "mpi_c_interface_types"), ("openmpi", "mpi_f08_types")];
    let pointers =
        with_pointers.into_iter().filter(|&(name, _)| name == face).flat_map(|(_, module)| {
            ["C_ptr", "C_funptr"].map(|name| (module, format!("__iso_c_binding_{name}"), 8))
        });
    types.chain([(Kind::Status, status_size)]).flat_map(in_each_module).chain(pointers).collect()
}

fn constant_names(face: &str, name: &str) -> Vec<String> {
    let synonym = (name == "mpi_cxx_float_complex").then_some("mpi_cxx_complex");
    let in_open_mpi = |name: &str| {
        [format!("__mpi_f08_types_MOD_{name}"), format!("ompi_f08_{}", name.trim_end_matches("_t"))]
    };
    match face {
        "mpich" => vec![format!("__mpi_f08_compile_constants_MOD_{name}")],
        "openmpi" => [name].into_iter().chain(synonym).flat_map(in_open_mpi).collect(),
        _ => Vec::new(),
    }
}

/// The number by which gfortran tells this type from others at run time.
fn type_hash(name: &str) -> u32 {
    name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(65599).wrapping_add(byte.into()))
        % 100_000_000
}
