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

#[test]
fn pkg_config_gives_working_flags_for_fortran() {
    let build = r#"gfortran "$2/hello.f90" $(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs mpi-fort)
        "$1/bin/mpiexec" -n 3 ./a.out"#;
    script(build).run().expect_success().expect_stdout(&["The ranks add up to 3"]);
}

#[test]
fn cmake_finds_every_language_and_interface() {
    const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.18)
        project(hello C CXX Fortran)
        find_package(MPI 5.0 REQUIRED COMPONENTS C CXX Fortran)
        message(STATUS "interfaces: ${MPI_Fortran_HAVE_F77_HEADER} ${MPI_Fortran_HAVE_F90_MODULE} ${MPI_Fortran_HAVE_F08_MODULE}")
        enable_testing()
        foreach(pair C:c CXX:cc Fortran:f90)
          string(REPLACE ":" ";" pair ${pair})
          list(POP_FRONT pair language ending)
          add_executable(in_${ending} hello.${ending})
          target_link_libraries(in_${ending} MPI::MPI_${language})
          add_test(NAME ${ending} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:in_${ending}>)
        endforeach()"#;
    let build = r#"cp "$2/hello.c" "$2/hello.f90" . && cp hello.c hello.cc
        PATH=$1/bin:$PATH cmake -B build && cmake --build build && ctest --test-dir build -V"#;
    let found = |library| format!("{}/lib/{library}.so", prefix().display());
    script(build)
        .file("CMakeLists.txt", PROJECT)
        .seconds(300)
        .run()
        .expect_success()
        .expect_stdout(&[
            &format!("Found MPI_C: {}", found("libmpi_abi")),
            &format!("Found MPI_CXX: {}", found("libmpi_abi")),
            &format!("Found MPI_Fortran: {}", found("libmpifort_ferry")),
            "interfaces: TRUE TRUE TRUE",
            "1: Hello from rank 1 of 2",
            "2: Hello from rank 1 of 2",
            "3: The ranks add up to 1",
        ]);
}
