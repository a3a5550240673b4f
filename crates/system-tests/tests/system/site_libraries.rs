//! Programs that Ferry's wrappers build for a peer's face, with the libraries that a site has for that peer.

use ferry_system_tests::{Job, prefix, project_file};

/// Runs a script with Ferry's commands first on the path. `$1` is the tree, `$2` has the examples, `$3` the
/// fixtures, and `$system` the system's libraries.
fn script(text: &str) -> Job {
    let text = format!("PATH=$1/bin:$PATH system=/usr/lib/$(cc -print-multiarch)\n{text}");
    let fixtures = project_file("crates/system-tests/tests/programs/fixtures");
    Job::new("sh")
        .args(["-ec", &text, "sh"])
        .arg(prefix())
        .arg(project_file("examples"))
        .arg(fixtures)
}

#[test]
fn fftw_pnetcdf_and_eztrace_serve_a_program_for_open_mpis_face() {
    let job = script(
        r#"mpicc --abi=openmpi "$3/site_fftw_pnetcdf.c" -lfftw3_mpi -lfftw3 -lpnetcdf -lm -o site
        mpiexec -n 3 ./site && mpiexec -n 2 eztrace -t openmpi ./site && ls site_trace"#,
    );
    let outcome = job.run().expect_success();
    outcome.expect_stdout(&[
        "3 ranks of Ferry MPI agree",
        "2 ranks of Ferry MPI agree",
        "eztrace_log.otf2",
    ]);
}

#[test]
fn hdf5_serves_a_program_for_mpichs_face() {
    let job = script(
        r#"echo 'wrapper_abi = MPICH' >site.conf && export FERRY_MCA_mca_base_param_files=site.conf
        mpicc -I/usr/include/hdf5/mpich "$3/site_hdf5.c" -L$system -lhdf5_mpich && mpiexec -n 3 ./a.out"#,
    );
    job.run().expect_success().expect_no_stderr().expect_stdout(&["3 ranks of Ferry MPI agree"]);
}

#[test]
fn a_library_for_another_face_is_named_when_linking_and_when_starting() {
    let job = script(
        r#"mpicc "$3/site_fftw_pnetcdf.c" -lfftw3_mpi -lfftw3 -lpnetcdf -lm && mpiexec -n 2 ./a.out"#,
    );
    job.run().expect_failure().expect_stderr(&[
        "libfftw3_mpi.so was built for Open MPI's ABI, but this build is for the standard ABI; compile and link with --abi=openmpi",
        "libfftw3_mpi.so.3 was built for Open MPI's ABI, but the program for the standard ABI",
        "`mpicc --abi=openmpi`",
    ]);
    let job =
        script(r#"mpicc.openmpi -c "$2/hello.c" && ar rcs libold.a hello.o && mpicc -L. -lold"#);
    job.run().expect_failure().expect_stderr(&["libold.a was built for Open MPI's ABI"]);
    let job = script(r#"FERRY_ABI=lam mpicc "$2/hello.c""#);
    job.run().expect_failure().expect_stderr(&["FERRY_ABI", "lam", "openmpi"]);
}

#[test]
fn what_is_built_for_a_peers_face_runs_on_ferry_and_on_that_peer() {
    // Debian gives MPICH's libraries names of its own.
    let job = script(
        r#"mkdir peer && ln -s $system/libmpich.so.12 peer/libmpi.so.12 && ln -s $system/libmpichfort.so.12 peer/libmpifort.so.12
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
        export OMPI_MCA_rmaps_base_oversubscribe=1 HYDRA_IFACE=lo UCX_TLS=self,sm
        for peer in mpich openmpi; do
            "$1/lib/ferry/$peer/bin/mpifort" "$3/all_interfaces.f90" -o fortran
            FERRY_ABI=$peer mpicc "$2/hello.c" -o c
            for program in ./c ./fortran; do
                mpiexec -n 2 $program | sed "s/^/$peer face: /"
                LD_LIBRARY_PATH=$PWD/peer:$system mpiexec.$peer -n 2 $program | sed "s/^/$peer: /"
            done
        done"#,
    );
    let outcome = job.run().expect_success();
    outcome.check(
        outcome.stdout.matches("all three interfaces work").count() == 4,
        "Fortran should work",
    );
    outcome.expect_stdout(&[
        "mpich face: Ferry MPI",
        "mpich: MPICH",
        "openmpi face: Ferry MPI",
        "openmpi: Open MPI",
    ]);
}

#[test]
fn the_modules_source_builds_for_each_face() {
    let job = script(
        r#"for home in "$1" "$1/lib/ferry/mpich" "$1/lib/ferry/openmpi"; do
            for module in ferry_mpi_types mpi mpi_f08; do gfortran -c "$home/share/ferry/$module.f90"; done
            "$home/bin/mpifort" -I. "$3/all_interfaces.f90" ferry_mpi_types.o mpi_f08.o && mpiexec -n 2 ./a.out
        done"#,
    );
    let outcome = job.seconds(200).run().expect_success();
    outcome.check(
        outcome.stdout.matches("all three interfaces work").count() == 3,
        "should work on each",
    );
}

#[test]
fn meson_and_cmake_take_ferry_beside_open_mpi() {
    const MESON: &str = "project('hello', 'c', 'cpp', 'fortran')
        foreach language, file : {'c': 'hello.c', 'cpp': 'hello.cc', 'fortran': 'hello.f90'}
            executable(language, file, dependencies: dependency('mpi', language: language, version: '>=3.0'))
        endforeach";
    const CMAKE: &str =
        "cmake_minimum_required(VERSION 3.18)\nproject(hello C)\nfind_package(MPI REQUIRED)
        add_executable(c hello.c)\ntarget_link_libraries(c MPI::MPI_C)";
    let job = script(
        r#"cp "$2/hello.c" "$2/hello.f90" . && cp hello.c hello.cc
        PKG_CONFIG_PATH=$1/lib/pkgconfig meson setup meson && meson compile -C meson
        cmake -B cmake -DMPI_HOME="$1/lib/ferry/mpich" && cmake --build cmake
        for program in meson/c meson/cpp cmake/c; do $program | sed "s|^|$program: |"; done
        ldd meson/fortran"#,
    );
    let outcome = job.file("meson.build", MESON).file("CMakeLists.txt", CMAKE).seconds(300).run();
    let expected =
        ["meson/c: Ferry MPI", "meson/cpp: Ferry MPI", "libmpifort_ferry", "libmpi.so.12 ABI"];
    outcome.expect_success().expect_stdout(&expected);
}

#[test]
fn old_source_and_old_makefiles_build() {
    let source = r#"#include <mpi.h>
        #include <mpi-ext.h>
        int main(void) {
            MPI_Datatype made, types[] = {MPI_INT, MPI_UB};
            MPI_Aint extent, places[] = {0, 12};
            int lengths[] = {1, 1};
            MPI_Init(0, 0);
            MPI_Type_struct(2, lengths, places, types, &made);
            MPI_Type_extent(made, &extent);
            return MPI_Finalize() + (extent != 12) + (MPIX_Query_cuda_support() > MPIX_CUDA_AWARE_SUPPORT);
        }"#;
    let job = script(
        r#"mpiCC -Werror -x c++ old.c -L$system -lmpi && ./a.out
        mpiicc --abi=openmpi -Werror old.c && ./a.out
        cc -I"$1/include" -Werror old.c -L"$1/lib" -lmpi && mpiexec -n 2 ./a.out"#,
    );
    job.file("old.c", source).run().expect_success();
}
