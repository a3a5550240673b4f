//! The packages, the manual pages and the completion, as a user meets them. The packages' tests need root.

use std::fs;

use ferry_system_tests::{Face, Job, Program, prefix, project_file, tool};

const SCREEN: (usize, usize) = (24, 80);

/// Makes the package `$PACKAGE`, and hides the sources and the tree that it came from. Mounts are private.
const PREPARE: &str = r#"
    PACKAGE=$(PYTHONDONTWRITEBYTECODE=1 "$1/package/build" --prefix "$2" --output . --format "$3")
    cp "$1/examples/hello.c" .
    for folder in "$2" "$1"; do mount -t tmpfs hidden "$folder"; done
    export PACKAGE PATH=/usr/sbin:/usr/bin:/sbin:/bin
    chown -R nobody .. && chmod 755 ..
    as_user() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
    eval "$4""#;

fn with_package(format: &str, script: &str) -> Job {
    let sources = project_file("").canonicalize().unwrap();
    let shell = Job::new("unshare").args(["--mount", "bash", "-ec", PREPARE, "bash"]);
    shell.arg(sources).arg(prefix()).args([format, script]).seconds(300)
}

#[test]
fn the_wheel_serves_python_and_c_with_nothing_set() {
    let program = "from mpi4py import MPI\n\
        print('python', MPI.Get_library_version()[:9], MPI.COMM_WORLD.allreduce(1))\n";
    let script = r#"
        python3 -m venv env
        env/bin/pip install --quiet "$PACKAGE" mpi4py==4.1.2
        env/bin/python program.py
        env/bin/mpiexec -n 4 env/bin/python program.py
        env/bin/mpicc hello.c -o ours && env/bin/mpirun -n 2 ./ours
        mpicxx.mpich -Wl,--no-as-needed -x c++ hello.c -o mpich && env/bin/mpiexec -n 3 ./mpich
        mpicxx.openmpi -Wl,--no-as-needed -DOMPI_SKIP_MPICXX -x c++ hello.c -o ompi && env/bin/mpiexec -n 5 ./ompi
        env/bin/mpicc --abi=openmpi hello.c -o face && env/bin/mpirun -n 6 ./face
        env/lib/ferry/mpich/bin/mpicc hello.c -o face && env/lib/ferry/mpich/bin/mpiexec -n 7 ./face
        env/bin/pip uninstall --quiet --yes ferry-mpi
        [ -z "$(find env -iname '*ferry*' -type f)" ]"#;
    let job = with_package("wheel", "as_user bash -e script").file("script", script);
    let outcome = job.file("program.py", program).run().expect_success();
    outcome
        .check(outcome.stdout.matches("Ferry MPI").count() == 10, "should have used Ferry alone");
    outcome.expect_stdout(&[
        "python Ferry MPI 1",
        "python Ferry MPI 4",
        "1 of 2",
        "2 of 3",
        "4 of 5",
        "5 of 6",
        "6 of 7",
    ]);
}

#[test]
fn the_tarball_works_anywhere_through_its_module() {
    let script = r#"
        mkdir elsewhere && tar -xf "$PACKAGE" -C elsewhere --strip-components 1
        . /usr/share/modules/init/bash
        module use "$PWD/elsewhere/share/modulefiles" && module load ferry-mpi
        mpicc hello.c -o hello && mpiexec -n 2 ./hello
        pkg-config --libs ferry-mpi && man -w mpiexec"#;
    let job = with_package("tarball", "as_user bash -e script").file("script", script);
    let expected = ["Ferry MPI", "1 of 2", "elsewhere/lib", "elsewhere/share/man/man1/mpiexec.1"];
    job.run().expect_success().expect_stdout(&expected);
}

#[test]
fn the_deb_works_and_leaves_the_other_mpis_working() {
    // The package goes into a throwaway copy of this machine, which has Open MPI and MPICH.
    let install = r#"
        mkdir layer root && mount -t tmpfs layer layer && mkdir layer/upper layer/work
        mount -t overlay -o lowerdir=/,upperdir=layer/upper,workdir=layer/work overlay root
        for folder in dev proc sys; do mount --rbind /$folder root/$folder; done
        mount -t tmpfs tmp root/tmp && cp hello.c script root/tmp
        dpkg --root="$PWD/root" --log=dpkg.log --no-triggers --install "$PACKAGE"
        unshare --net sh -ec 'ip link set lo up
            HOME=/tmp TMPDIR=/tmp chroot --userspec nobody:nogroup root bash -e /tmp/script'
        dpkg --root="$PWD/root" --log=dpkg.log --no-triggers --purge ferry-mpi
        [ ! -e root/usr/lib/ferry-mpi ] && [ ! -e root/etc/ferry-mpi ]"#;
    let script = r#"
        cd /tmp
        mpicc.ferry hello.c -o ours && mpiexec.ferry -n 2 ./ours | sed 's/^/ours: /'
        mpicc.mpich hello.c -o mpich && mpiexec.mpich -n 2 ./mpich | sed 's/^/mpich: /'
        mpicc hello.c -o usual && mpiexec --oversubscribe -n 2 ./usual | sed 's/^/usual: /'
        mpiexec.ferry -n 2 ./usual | sed 's/^/redirected: /'
        man -w mpiexec.ferry && ferry_info --changed
        . /usr/share/modules/init/bash && module load ferry-mpi && command -v mpiexec"#;
    with_package("deb", install).file("script", script).run().expect_success().expect_stdout(&[
        "ours: Ferry MPI",
        "ours: Hello from rank 1 of 2",
        "mpich: MPICH",
        "mpich: Hello from rank 1 of 2",
        "usual: Open MPI",
        "usual: Hello from rank 1 of 2",
        "redirected: Ferry MPI",
        "/usr/lib/ferry-mpi/bin/mpiexec",
    ]);
}

#[test]
fn each_command_has_a_screen_of_help_with_examples_and_a_manual_page() {
    for entry in fs::read_dir(prefix().join("bin")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let help = tool(&name).arg("--help").run().expect_success();
        let lines: Vec<_> = help.stdout.lines().collect();
        let fits = lines.len() <= SCREEN.0 && lines.iter().all(|line| line.len() <= SCREEN.1);
        help.check(fits && lines[2] == "Examples", "should fit a screen and lead with examples");

        let page = prefix().join(format!("share/man/man1/{name}.1"));
        let shown = Job::new("man").args(["--warnings", "--local-file"]).arg(page).run();
        shown.expect_success().expect_no_stderr().expect_stdout(&["SYNOPSIS", "Examples"]);
    }
}

#[test]
fn bash_completes_options_and_parameters() {
    let script = r#"PATH=$0/bin:$PATH && . "$0/share/bash-completion/completions/mpiexec"
        offer() { $(complete -p "$1" | grep -o '_ferry\w*') "$@"; echo "[${COMPREPLY[*]}]"; }
        offer mpiexec --report -n
        offer mpirun btl_sm_que --mca
        offer ferry_info --pars ferry_info
        offer mpiexec ./prog 4"#;
    let outcome = Job::new("bash").args(["-ec", script]).arg(prefix()).run().expect_success();
    outcome.expect_stdout(&["[--report-bindings]\n[btl_sm_queue_depth]\n[--parsable]\n[]\n"]);
}

#[test]
fn jobs_run_without_the_newer_system_calls() {
    let old_kernel = Program::new("fixtures/old_kernel.c").build(Face::Standard);
    for version in ["3.10", "4.18"] {
        for (name, btl) in [
            ("p2p/progress", "self,sm"),
            ("p2p/threads", "self,sm"),
            ("p2p/modes", "self,tcp"),
            ("one_sided/transfers", "self,sm"),
            ("io/access", "self,sm"),
            ("dynamic/spawn", "self,sm,tcp"),
            ("process/closed_streams", "self,sm,tcp"),
        ] {
            let program = Program::new(format!("{name}.c"));
            let ranks = program.header("ranks").last().unwrap();
            let job = Job::new(&old_kernel).arg(version).arg(prefix().join("bin/mpiexec"));
            let job = job.args(["-n", ranks]).mca("btl", btl).args(program.header("options"));
            job.arg(program.build(Face::Standard)).seconds(120).run().expect_success();
        }
    }
}

#[test]
fn shared_memory_is_mapped_as_pages_of_64_kib_would_allow() {
    let large_pages = Program::new("fixtures/large_pages.c").build(Face::Standard);
    for name in ["one_sided/transfers", "p2p/mapped_memory"] {
        let program = Program::new(format!("{name}.c"));
        let job = Job::new(&large_pages).arg(prefix().join("bin/mpiexec"));
        let job = job.args(["-n", program.header("ranks").last().unwrap()]);
        job.args(program.header("options"))
            .arg(program.build(Face::Standard))
            .run()
            .expect_success();
    }
}
