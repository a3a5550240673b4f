//! The installed tree as a build environment.

use ferry_system_tests::{Job, prefix, project_file};

/// Runs a shell script in which `$1` is the installed tree and `$2` is `examples/`.
fn script(text: &str) -> Job {
    Job::new("sh").args(["-ec", text, "sh"]).arg(prefix()).arg(project_file("examples"))
}

#[test]
fn a_moved_tree_builds_and_runs_the_examples() {
    let outcome = script(
        r#"cp -a "$1" 'moved, and spaced'
        PATH=$PWD/'moved, and spaced'/bin:$PATH
        echo 'btl_sm_queue_depth = 77' > 'moved, and spaced'/etc/ferry-mca-params.conf
        mpicc -c "$2/heat.c" && mpicc heat.o -o heat -lm && mpirun -n 3 ./heat
        eval "$(mpicxx -show -x c++ "$2/hello.c" -o hello)" && ./hello
        ldd hello && ferry_info --changed"#,
    )
    .run()
    .expect_success();
    let library = outcome.folder().join("moved, and spaced/lib/libmpi_abi.so.1");
    outcome.expect_stdout(&[
        "3 ranks took",
        "Hello from rank 0 of 1",
        library.to_str().unwrap(),
        "value: 77",
    ]);
}

#[test]
fn pkg_config_gives_working_flags() {
    let build = r#"cc "$2/hello.c" $(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs mpi-c) && ./a.out"#;
    script(build).run().expect_success().expect_stdout(&["Ferry MPI", "Hello from rank 0 of 1"]);
}

#[test]
fn a_missing_compiler_is_named() {
    let build = script(r#""$1/bin/mpicc" "$2/hello.c""#).env("OMPI_CC", "no-such-cc");
    build.run().expect_failure().expect_stderr(&["no-such-cc", "FERRY_CC"]);
}
