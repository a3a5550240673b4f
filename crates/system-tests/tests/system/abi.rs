//! The three faces against the headers and libraries that define them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ferry_c_declarations::{Constant, constants, functions};
use ferry_system_tests::{Face, Job, Program, mpiexec, prefix};

/// A legacy face: Debian's wrapper and library, our library, and its column in the table of constants.
struct Legacy {
    wrapper: &'static str,
    theirs: &'static str,
    ours: &'static str,
    column: usize,
}

const MPICH: Legacy = Legacy {
    wrapper: "mpicc.mpich",
    theirs: "libmpich.so.12",
    ours: "lib/ferry/mpich/libmpi.so.12",
    column: 1,
};
const OPEN_MPI: Legacy = Legacy {
    wrapper: "mpicc.openmpi",
    theirs: "libmpi.so.40",
    ours: "lib/ferry/openmpi/libmpi.so.40",
    column: 2,
};

#[test]
fn constants_match_the_mpich_header() {
    let table = constants();
    let handles =
        table.handles.iter().flat_map(|handles| &handles.members).map(|handle| &handle.constant);
    let is_variable =
        |name| matches!(name, "MPI_UNWEIGHTED" | "MPI_WEIGHTS_EMPTY" | "MPI_T_PVAR_ALL_HANDLES");
    let integers = integers(&table).filter(|constant| !is_variable(constant.name));
    let mut claims: Vec<_> =
        integers.filter_map(|constant| MPICH.claim(constant, "(long)")).collect();
    // Debian's header makes the types that its compilers lack null.
    let is_null = |name| format!("(long){name} == (long)MPI_DATATYPE_NULL");
    let handles = handles.filter_map(|constant| MPICH.claim(constant, "(unsigned)(long)"));
    claims.extend(handles.map(|(name, claim)| (name, format!("{claim} || {}", is_null(name)))));
    claims.push((
        "MPI_Status",
        "sizeof(MPI_Status) == 20 && offsetof(MPI_Status, MPI_SOURCE) == 8".into(),
    ));
    MPICH.confirm(&claims);
}

#[test]
fn constants_match_the_open_mpi_header() {
    let table = constants();
    let mut claims: Vec<_> =
        integers(&table).filter_map(|constant| OPEN_MPI.claim(constant, "(long)")).collect();
    // Its header refuses the combiners that MPI-3.0 removed.
    claims.retain(|(name, _)| {
        !(name.starts_with("MPI_COMBINER") && name.ends_with("_INTEGER")) || name.contains("F90")
    });
    for (kind, handle) in
        table.handles.iter().flat_map(|all| all.members.iter().map(|one| (all.kind, one)))
    {
        let (name, Some(symbol), Some(integer)) =
            (handle.constant.name, handle.symbol, handle.constant.values[2])
        else {
            continue;
        };
        let prefix =
            ferry_c_declarations::Kind::Handle(kind).c_type(false).replace("Datatype", "Type");
        if !matches!(name, "MPI_LB" | "MPI_UB") {
            claims.push((
                name,
                format!("(void *){name} == &{symbol} && {prefix}_c2f({name}) == {integer}"),
            ));
        }
    }
    claims.push((
        "MPI_Status",
        "sizeof(MPI_Status) == 24 && offsetof(MPI_Status, MPI_SOURCE) == 0".into(),
    ));
    OPEN_MPI.confirm(&claims);
}

#[test]
fn open_mpi_objects_have_their_padded_sizes() {
    let theirs = OPEN_MPI.their_symbols();
    let ours = symbols("--defined-only", &prefix().join(OPEN_MPI.ours));
    let shared: Vec<_> = ours
        .keys()
        .filter(|name| name.starts_with("ompi_m") && theirs.contains_key(*name))
        .collect();
    assert!(shared.len() > 100);
    for name in shared {
        assert_eq!(ours[name], theirs[name], "the size of {name}");
    }
}

#[test]
fn the_standard_face_exports_all_of_its_abi() {
    let standard = functions().into_iter().filter(|function| !function.is("extra"));
    let names: Vec<_> =
        standard.flat_map(|function| function.forms()).map(|(name, _)| name).collect();
    assert_eq!(names.len(), 664);
    let ours = symbols("--defined-only", &prefix().join("lib/libmpi_abi.so.1"));
    assert_none_missing(names.iter().flat_map(|name| [name.clone(), format!("P{name}")]), &ours);
}

#[test]
fn the_legacy_faces_export_what_the_peers_do() {
    for face in [MPICH, OPEN_MPI] {
        // Names all in capitals are Fortran's, but for the variables that the C header declares.
        let is_c =
            |name: &String| name.chars().any(char::is_lowercase) || name.ends_with("_IGNORE");
        let names = face.their_symbols().into_keys().filter(|name| {
            name.starts_with("OMPI_C_MPI_")
                || name.trim_start_matches('P').starts_with("MPI_") && is_c(name)
        });
        assert_none_missing(names, &symbols("--defined-only", &prefix().join(face.ours)));
    }
}

#[test]
fn cxx_programs_load_and_their_handlers_may_throw() {
    for face in Face::ALL {
        let program =
            Program::new("fixtures/c_interface.cc").flags(["-w", "-Wl,-z,now"]).build(face);
        mpiexec(2).arg(program).run().expect_success().expect_stdout(&["caught MPI_ERR_RANK"]);
    }
}

#[test]
fn a_freed_datatype_is_noticed() {
    for face in Face::ALL {
        let program = Program::new("fixtures/freed_datatype.c").build(face);
        mpiexec(2).arg(&program).run().expect_success().expect_no_stderr();
        let outcome = mpiexec(2).arg(&program).arg("stale").run().expect_success();
        let warnings = outcome.stderr.matches("used after MPI_Type_free").count();
        outcome.check(warnings == 1, "should have warned once");
    }
}

#[test]
fn mpichs_extensions_work_or_say_that_they_do_not() {
    let program = Program::new("fixtures/extensions.c").flags(["--abi=mpich", "-Wl,-z,now"]);
    mpiexec(2).arg(program.build(Face::Standard)).run().expect_success().expect_no_stderr();
}

#[test]
fn two_faces_in_one_process_are_refused() {
    let program = Program::new("fixtures/second_face.c").build(Face::Mpich);
    let job = |library: &str| mpiexec(2).arg(&program).arg(prefix().join(library)).run();
    job(OPEN_MPI.ours).expect_failure().expect_stderr(&[
        "MPI_Init",
        "libmpi.so.12",
        "libmpi.so.40",
        "one MPI",
    ]);
    job("lib/ferry/mpich/libmpichcxx.so.12").expect_success();
}

impl Legacy {
    /// A name, and the C condition that it has the table's value.
    fn claim(&self, constant: &Constant, cast: &str) -> Option<(&'static str, String)> {
        Some((
            constant.name,
            format!("{cast}({}) == {}L", constant.name, constant.values[self.column]?),
        ))
    }

    /// Checks those of `claims` whose names its header has.
    fn confirm(&self, claims: &[(&str, String)]) {
        let header = Job::new(self.wrapper)
            .file("header.c", "#include <mpi.h>\n")
            .args(["-E", "-dD", "header.c"]);
        let header = header.run().expect_success();
        let known: BTreeSet<_> = words(&header.stdout).collect();
        let claims: Vec<_> = claims.iter().filter(|(name, _)| known.contains(name)).collect();
        assert!(claims.len() > 250, "only {} constants were found", claims.len());
        let checks: String = claims
            .iter()
            .map(|(name, claim)| format!("if (!({claim})) puts(\"{name}\");\n"))
            .collect();
        let source = format!(
            "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n\
             int main(void) {{ MPI_Init(0, 0);\n{checks}return MPI_Finalize(); }}\n"
        );
        let built = Job::new(self.wrapper)
            .file("claims.c", source)
            .args(["-w", "claims.c", "-o", "claims"])
            .run();
        let built = built.expect_success();
        let wrong = mpiexec(1).arg(built.folder().join("claims")).run().expect_success();
        assert_eq!(wrong.stdout, "", "these differ from the header of {}", self.wrapper);
    }

    fn their_symbols(&self) -> BTreeMap<String, String> {
        let found =
            Job::new("cc").arg(format!("-print-file-name={}", self.theirs)).run().expect_success();
        symbols("--defined-only", &PathBuf::from(found.stdout.trim()))
    }
}

fn integers(table: &ferry_c_declarations::Constants) -> impl Iterator<Item = &Constant> {
    let values = table.values.iter().flat_map(|values| &values.members);
    table.families.iter().flat_map(|family| &family.members).chain(values)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The dynamic symbols of a binary, with their sizes.
fn symbols(which: &str, binary: &Path) -> BTreeMap<String, String> {
    let listing = Job::new("nm")
        .args(["--dynamic", "--portability", which])
        .arg(binary)
        .run()
        .expect_success();
    let rows = listing.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.map(|row| (row[0].into(), row.get(3).copied().unwrap_or_default().into())).collect()
}

#[track_caller]
fn assert_none_missing(names: impl Iterator<Item = String>, exported: &BTreeMap<String, String>) {
    let missing: Vec<_> = names.filter(|name| !exported.contains_key(name)).collect();
    assert!(missing.is_empty(), "not exported: {}", missing.join(" "));
}
