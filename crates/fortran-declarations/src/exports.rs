//! The names that each face's Fortran library exports, as a script for the linker.
//!
//! The Rust code is compiled once, under names that begin with `ferry_`. The script gives each function all its
//! spellings, chooses the face's description, and hides the rest.

use std::collections::BTreeSet;

use crate::{Interface, blocks, procedures};

/// What every face has though the standard face's C library does not: a name, and the function behind it.
const BEYOND_THE_TABLE: [(&str, &str); 11] = [
    ("mpi_address", "mpi_address"),
    ("mpi_errhandler_create", "mpi_comm_create_errhandler"),
    ("mpi_errhandler_get", "mpi_comm_get_errhandler"),
    ("mpi_errhandler_set", "mpi_comm_set_errhandler"),
    ("mpi_type_extent", "mpi_type_extent"),
    ("mpi_type_hindexed", "mpi_type_hindexed"),
    ("mpi_type_hvector", "mpi_type_hvector"),
    ("mpi_type_lb", "mpi_type_lb"),
    ("mpi_type_struct", "mpi_type_struct"),
    ("mpi_type_ub", "mpi_type_ub"),
    ("mpi_f_sync_reg", "nothing"),
];

/// The endings of MPICH's specific procedures of `MPI_Sizeof`, by size. Version 4.1 renamed them.
const MPICH_SIZEOF: [(usize, &str); 5] =
    [(1, "ch ch1 i1"), (2, "i2"), (4, "i i4 l l4 r r4"), (8, "cx cx8 d i8 r8"), (16, "cx16")];

/// The same for Open MPI, which counts the bits of one part of a complex number.
const OPEN_MPI_SIZEOF: [(usize, &str); 6] = [
    (1, "character int8"),
    (2, "int16"),
    (4, "int32 logical real32"),
    (8, "complex32 int64 real64"),
    (16, "complex64 real128"),
    (32, "complex128"),
];

/// The script that makes the library of `face` from `libferry_fortran.a`.
pub fn linker_script(face: &str) -> String {
    let mut exports = Exports::default();
    exports.add_procedures(face);
    exports.add_callbacks();
    match face {
        "mpich" => exports.add_mpich_internals(),
        "openmpi" => exports.add_open_mpi_internals(),
        _ => exports.add_f08(),
    }

    let blocks: Vec<_> = blocks(face).into_iter().map(|block| block.symbol).collect();
    let targets: BTreeSet<_> = exports.0.iter().map(|(_, target)| target).collect();
    let roots: String = targets.iter().map(|target| format!(" ferry_{target}")).collect();
    let aliases: String =
        exports.0.iter().map(|(name, target)| format!("{name} = ferry_{target};\n")).collect();
    let names = exports.0.iter().map(|(name, _)| name).chain(&blocks);
    let names: String = names.map(|name| format!("{name};\n")).collect();
    format!(
        "EXTERN(ferry_face_{face} ferry_at_load {}{roots})\nferry_face = ferry_face_{face};\n{aliases}\
         VERSION {{ {{ global:\n{names}__ferry_mpi_types_MOD_*;\n__mpi_f08_MOD_*;\nlocal: *; }}; }}\n",
        blocks.join(" ")
    )
}

/// Pairs of an exported name and the function behind it, less its `ferry_`.
#[derive(Default)]
struct Exports(Vec<(String, String)>);

impl Exports {
    fn add_procedures(&mut self, face: &str) {
        for procedure in procedures(face, Interface::Classic) {
            let (name, entry) = (procedure.specific_name(), procedure.entry_name());
            self.add_all_spellings(&name, &entry["ferry_".len()..]);
            if procedure.parameters().any(|parameter| procedure.is_allocation(parameter)) {
                self.add_all_spellings(&format!("{name}_cptr"), &entry["ferry_".len()..]);
            }
        }
        for (name, target) in BEYOND_THE_TABLE {
            self.add_all_spellings(name, target);
        }
    }

    fn add_callbacks(&mut self) {
        for (object, width) in [("", "old_"), ("comm_", ""), ("type_", ""), ("win_", "")] {
            self.add_all_spellings(&format!("mpi_{object}dup_fn"), &format!("{width}dup_fn"));
            self.add_all_spellings(&format!("mpi_{object}null_copy_fn"), "null_copy_fn");
            self.add_all_spellings(&format!("mpi_{object}null_delete_fn"), "null_delete_fn");
        }
        self.add_all_spellings("mpi_conversion_fn_null", "conversion_fn_null");
    }

    fn add_f08(&mut self) {
        for procedure in procedures("standard", Interface::F08) {
            let (name, entry) = (procedure.specific_name().to_lowercase(), procedure.entry_name());
            self.add_with_twin(&format!("{name}_"), &entry["ferry_".len()..]);
            for label in ["", "P"].into_iter().filter_map(|prefix| procedure.binding_label(prefix))
            {
                self.add(&label, &label);
            }
        }
        self.add("mpi_conversion_fn_null_c_", "conversion_fn_null");
        self.add("mpi_f_sync_reg_f08ts_", "nothing");
        self.add("mpi_sizeof_f08ts_", "sizeof");
    }

    fn add_mpich_internals(&mut self) {
        self.add("mpirinitf_", "nothing");
        self.add_comparisons(|kind| {
            ["eq", "neq"].map(|it| format!("__mpi_constants_MOD_{kind}{it}"))
        });
        for (size, endings) in MPICH_SIZEOF {
            for ending in endings.split(' ').flat_map(|it| [it.to_owned(), format!("{it}v")]) {
                self.add(
                    &format!("__mpi_sizeofs_MOD_mpi_sizeof_{ending}"),
                    &format!("sizeof_{size}"),
                );
            }
        }
    }

    fn add_open_mpi_internals(&mut self) {
        self.add_comparisons(|kind| {
            ["eq", "ne"].map(|it| format!("__mpi_types_MOD_ompi_{kind}_op_{it}"))
        });
        for (size, types) in OPEN_MPI_SIZEOF {
            for name in types.split(' ') {
                for rank in (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]) {
                    self.add_with_twin(
                        &format!("mpi_sizeof_{name}_{rank}_"),
                        &format!("sizeof_{size}"),
                    );
                }
            }
        }
    }

    /// `==` and `/=` on the handle types, which a peer's module `mpi` has too.
    fn add_comparisons(&mut self, names: impl Fn(&str) -> [String; 2]) {
        for handles in ferry_c_declarations::constants().handles {
            let [equal, unequal] = names(handles.kind);
            self.add(&equal, "handles_equal");
            self.add(&unequal, "handles_unequal");
        }
    }

    /// Compilers and their options differ in case and in the underscores that they add.
    fn add_all_spellings(&mut self, name: &str, target: &str) {
        for underscores in ["", "_", "__"] {
            self.add_with_twin(&(name.to_lowercase() + underscores), target);
        }
        self.add(&name.to_uppercase(), target);
        self.add(&format!("P{}", name.to_uppercase()), target);
    }

    fn add_with_twin(&mut self, name: &str, target: &str) {
        self.add(name, target);
        self.add(&format!("p{name}"), target);
    }

    fn add(&mut self, name: &str, target: &str) {
        self.0.push((name.into(), target.into()));
    }
}
