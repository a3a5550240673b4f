//! The headers and modules that are generated for a peer's face, against that peer's own.
//!
//! One program is built on each, and both must print the same.

use std::collections::BTreeSet;

use ferry_c_declarations::{Kind, constants, functions};
use ferry_system_tests::{Job, prefix};

const PEERS: [&str; 2] = ["mpich", "openmpi"];
/// Debian's builds make these null, for want of a compiler that has the type.
const OPTIONAL_TYPES: [&str; 2] = ["MPI_INTEGER16", "MPIX_C_FLOAT16"];

/// A pointer is shown by the name of what it points to.
const SHOW: &str = r#"#include <mpi.h>
    #include <cstddef>
    #include <cstdio>
    #include <dlfcn.h>
    #include <typeinfo>
    void show(const char *name, long value) { printf("%s %ld\n", name, value); }
    template <class T> void show(const char *name, T *value) {
        Dl_info found;
        if (dladdr((void *)value, &found)) printf("%s %s\n", name, found.dli_sname);
        else show(name, (long)value);
    }
    #define VALUE(name) show(#name, name);
    #define TYPE(what) printf("%s %s\n", #what, typeid(what).name());
    int main() {
        VALUE(sizeof(MPI_Status)) VALUE(alignof(MPI_Status)) VALUE(offsetof(MPI_Status, MPI_SOURCE))
        VALUE(offsetof(MPI_Status, MPI_TAG)) VALUE(offsetof(MPI_Status, MPI_ERROR))
"#;

#[test]
fn c_constants_layouts_and_prototypes_are_the_peers() {
    for peer in PEERS {
        let [theirs, ours] = wrappers(peer, "cxx").map(|wrapper| {
            let list = format!("echo '#include <mpi.h>' | {wrapper} $SKIP -E -dD -x c++ -");
            let text = shell(&list).run().expect_success().stdout;
            // Open MPI keeps the removed names only to say so.
            let kept = text.lines().filter(|it| !it.contains("removed") && !it.contains("REMOVED"));
            kept.flat_map(words).map(String::from).collect::<BTreeSet<_>>()
        });
        let is_in_both = |name: &String| theirs.contains(name) && ours.contains(name);
        let callbacks =
            ours.iter().filter(|name| name.starts_with("MPI_") && name.ends_with("_FN"));
        let values = constant_names().chain(callbacks.cloned()).filter(is_in_both);
        let handles = constants().handles.into_iter().map(|it| Kind::Handle(it.kind).c_type(false));
        let others = "MPI_Aint MPI_Offset MPI_Count MPI_Fint MPI_Status MPI_T_enum MPI_T_cvar_handle \
            MPI_T_pvar_handle MPI_T_pvar_session";
        let prototypes =
            functions().into_iter().filter(|it| !it.is("extra") && !differs_by_release(it.name));
        let prototypes = prototypes.flat_map(|it| it.forms()).map(|(name, _)| name);
        let types =
            handles.chain(words(others).map(String::from)).chain(prototypes).filter(is_in_both);
        let lines = values
            .map(|it| format!("VALUE({it})\n"))
            .chain(types.map(|it| format!("TYPE({it})\n")));
        let source = format!("{SHOW}{}}}\n", lines.collect::<String>());
        compare(peer, "cxx", "$SKIP -w a.cc", &source, 600);
    }
}

#[test]
fn fortran_constants_are_the_peers() {
    let handles = constants().handles.into_iter().flat_map(|it| it.members);
    let handles: BTreeSet<_> = handles.map(|it| it.constant.name).collect();
    for peer in PEERS {
        let [theirs, ours] = wrappers(peer, "fort").map(|wrapper| {
            let dump = format!("printf \"include 'mpif.h'\\nend\" | {wrapper} -ffree-form -x f95 -fsyntax-only -fdump-fortran-original -");
            let text = shell(&dump).run().expect_success().stdout.to_uppercase();
            let parameters = text.split("SYMTREE: '").filter(|it| it.contains("(PARAMETER") && it.contains("(INTEGER"));
            parameters.filter_map(|it| words(it).next().map(String::from)).collect::<BTreeSet<_>>()
        });
        let names: Vec<_> =
            (&theirs & &ours).into_iter().filter(|it| !OPTIONAL_TYPES.contains(&&**it)).collect();
        let print = |name: &String| format!("print *, '{name} ', {name}\n");
        let source =
            format!("include 'mpif.h'\n{}end\n", names.iter().map(print).collect::<String>());
        compare(peer, "fort", "a.f90", &source, 200);

        let kept = names.iter().filter(|it| {
            handles.contains(&***it) && !it.starts_with("MPIX") && !it.contains("SESSION")
        });
        let keys = ["MPI_TAG_UB", "MPI_WIN_BASE"].map(String::from);
        let prints: String =
            kept.filter(|it| *it != "MPI_ERRORS_ABORT").chain(&keys).map(print).collect();
        let layout = "type(MPI_Status) :: s\nprint *, storage_size(s), loc(s%MPI_SOURCE) - loc(s), MPI_SUBARRAYS_SUPPORTED";
        compare(peer, "fort", "a.f90", &format!("use mpi_f08\n{layout}\n{prints}end\n"), 80);
    }
}

/// Releases of the peers disagree with the standard on these, or make them macros.
fn differs_by_release(function: &str) -> bool {
    ["MPI_Psend_init", "MPI_Precv_init", "MPI_Pready_list"].contains(&function)
        || function.starts_with("MPI_Aint_")
}

fn constant_names() -> impl Iterator<Item = String> {
    let table = constants();
    let handles = table.handles.into_iter().flat_map(|it| it.members).map(|it| it.constant);
    let families = table.families.into_iter().flat_map(|it| it.members);
    let all = handles.chain(families).chain(table.values.into_iter().flat_map(|it| it.members));
    let names = all.map(|it| it.name).filter(|name| !OPTIONAL_TYPES.contains(name));
    names.chain(["MPI_VERSION", "MPI_SUBVERSION"]).map(String::from)
}

/// The peer's, and ours for its face.
fn wrappers(peer: &str, language: &str) -> [String; 2] {
    [format!("mpi{language}.{peer}"), format!("\"$1/bin/mpi{language}\" --abi={peer}")]
}

#[track_caller]
fn compare(peer: &str, language: &str, arguments: &str, source: &str, least_lines: usize) {
    let [theirs, ours] = wrappers(peer, language).map(|wrapper| {
        let job = shell(&format!("{wrapper} {arguments} && \"$1/bin/mpiexec\" -n 1 ./a.out"));
        let printed = job.file("a.cc", source).file("a.f90", source).run().expect_success().stdout;
        printed.lines().map(String::from).collect::<BTreeSet<_>>()
    });
    assert!(theirs.len() >= least_lines, "only {} facts of {peer} were compared", theirs.len());
    assert_eq!(&ours - &theirs, &theirs - &ours, "ours, and then {peer}'s");
}

fn shell(script: &str) -> Job {
    let without_classes = "-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX";
    Job::new("sh").args(["-ec", script, "sh"]).arg(prefix()).env("SKIP", without_classes)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
