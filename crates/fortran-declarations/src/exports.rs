//! The names that each face's Fortran library exports, as a script for the linker.
//!
//! The Rust code is compiled once, under names that begin with `ferry_`. The script gives each function all its
//! spellings, chooses the face's description, and hides the rest.

use std::collections::{BTreeMap, BTreeSet};

use crate::peer_data::{derived_types, variables};
use crate::{Interface, Procedure, blocks, f08_variables, procedures};

/// Which procedures a library has. Open MPI keeps those of `mpi_f08` in a library of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Those of all interfaces.
    Whole,
    /// Those of `mpif.h` and `use mpi`.
    Classic,
    /// Those of `mpi_f08`.
    F08,
}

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

/// The same in its `mpi_f08`.
const MPICH_F08_SIZEOF: [(usize, &str); 6] = [
    (1, "character xint8"),
    (2, "xint16"),
    (4, "logical xint32 xreal32"),
    (8, "xcomplex32 xint64 xreal64"),
    (16, "xcomplex64 xreal128"),
    (32, "xcomplex128"),
];

/// The same for Open MPI, which counts the bits of one part of a complex number.
const OPEN_MPI_SIZEOF: [(usize, &str); 6] = [
    (1, "character int8"),
    (2, "int16"),
    (4, "int32 logical real32"),
    (8, "complex32 int64 real64"),
    (16, "complex64 real128"),
    (32, "complex128"),
];

/// The script that makes a library of `face` from `libferry_fortran.a` and [its data](crate::peer_data).
pub fn linker_script(face: &str, part: Part) -> String {
    let mut exports = Exports::default();
    if part != Part::F08 {
        exports.add_procedures(face);
    }
    if part != Part::Classic {
        exports.add_f08(face);
    }
    exports.add_callbacks(face);
    match face {
        "mpich" => exports.add_mpich_internals(),
        "openmpi" => exports.add_open_mpi_internals(),
        _ => exports.add("mpi_sizeof_f08ts_", "sizeof"),
    }
    for (module, name, size) in derived_types(face) {
        exports.add(&format!("__{module}_MOD___copy_{name}"), &format!("copy_{size}"));
    }

    let blocks = blocks(face).into_iter().chain(f08_variables(face)).map(|block| block.symbol);
    let blocks: Vec<_> = blocks.chain(variables(face).into_iter().map(|it| it.0)).collect();
    let targets: BTreeSet<_> = exports.0.values().collect();
    let roots: String = targets.iter().map(|target| format!(" ferry_{target}")).collect();
    let aliases: String =
        exports.0.iter().map(|(name, target)| format!("{name} = ferry_{target};\n")).collect();
    let names = exports.0.keys().chain(&blocks);
    let names: String = names.map(|name| format!("{name};\n")).collect();
    format!(
        "EXTERN(ferry_face_{face} ferry_at_load {}{roots})\nferry_face = ferry_face_{face};\n{aliases}\
         VERSION {{ {{ global:\n{names}__ferry_mpi_types_MOD_*;\n__mpi_f08_MOD_*;\nlocal: *; }}; }}\n",
        blocks.join(" ")
    )
}

/// For each exported name the function behind it, less its `ferry_`.
#[derive(Default)]
struct Exports(BTreeMap<String, String>);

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

    fn add_callbacks(&mut self, face: &str) {
        let mut add = |name: &str, target: &str| {
            self.add_all_spellings(name, target);
            if face != "standard" {
                self.add(&format!("__mpi_f08_callbacks_MOD_{name}"), target);
            }
        };
        for (object, width) in [("", "old_"), ("comm_", ""), ("type_", ""), ("win_", "")] {
            add(&format!("mpi_{object}dup_fn"), &format!("{width}dup_fn"));
            add(&format!("mpi_{object}null_copy_fn"), "null_copy_fn");
            add(&format!("mpi_{object}null_delete_fn"), "null_delete_fn");
        }
        add("mpi_conversion_fn_null", "conversion_fn_null");
        add("mpi_conversion_fn_null_c", "conversion_fn_null");
    }

    fn add_f08(&mut self, face: &str) {
        let interfaces = Interface::all_on(face).iter().filter(|it| it.is_f08());
        for procedure in interfaces.flat_map(|&interface| procedures(face, interface)) {
            let entry = &procedure.entry_name()["ferry_".len()..];
            for name in [procedure.specific_name(), procedure.twin_name()] {
                let large = large_names_in_mpich(&procedure, &name).into_iter();
                for name in large.filter(|_| face == "mpich").chain([name]) {
                    self.add(&format!("{}_", name.to_lowercase()), entry);
                }
            }
            for label in ["", "P"].into_iter().filter_map(|prefix| procedure.binding_label(prefix))
            {
                self.add(&label, &label);
            }
        }
        for prefix in ["mpi", "pmpi", "pmpir"] {
            self.add(&format!("{prefix}_f_sync_reg_f08_"), "nothing");
            self.add(&format!("{prefix}_f_sync_reg_f08ts_"), "nothing");
        }
    }

    fn add_mpich_internals(&mut self) {
        for (equal, unequal) in
            [("eq", "neq"), ("f08_eq_f", "f08_neq_f"), ("f_eq_f08", "f_neq_f08")]
        {
            self.add_comparisons(|kind| {
                [equal, unequal].map(|it| format!("__mpi_f08_types_MOD_mpi_{kind}_{it}"))
            });
        }
        for (size, types) in MPICH_F08_SIZEOF {
            for name in types.split(' ') {
                self.add(
                    &format!("__mpi_f08_types_MOD_mpi_sizeof_{name}"),
                    &format!("sizeof_{size}"),
                );
            }
        }
        // MPICH 4.0 has these under the names of a draft.
        for (prefix, what) in ["mpi", "pmpir"]
            .into_iter()
            .flat_map(|it| ["class", "code", "string"].map(|what| (it, what)))
        {
            self.add(
                &format!("{prefix}_delete_error_{what}_f08_"),
                &format!("mpi_remove_error_{what}"),
            );
        }
        for name in ["mpi_status_f082f", "mpi_status_f2f08"] {
            self.add(&format!("__mpi_f08_types_MOD_{name}"), name);
            self.add(&format!("__mpi_f08_types_MOD_p{name}"), name);
        }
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
        for module in ["mpi_types", "mpi_f08_types"] {
            self.add_comparisons(|kind| {
                ["eq", "ne"].map(|it| format!("__{module}_MOD_ompi_{kind}_op_{it}"))
            });
        }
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
        self.0.insert(name.into(), target.into());
    }
}

/// MPICH up to 4.1 ends the name of a large form in `_large`. It also has large forms that are the plain one again.
fn large_names_in_mpich(procedure: &Procedure, name: &str) -> Vec<String> {
    let plain = name.replace("_c_f08", "_f08");
    match procedure.large || procedure.is_its_own_large_form() {
        true => vec![format!("{plain}_large"), plain.replace("_f08", "_c_f08")],
        false => Vec::new(),
    }
}
