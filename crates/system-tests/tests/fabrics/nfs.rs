//! MPI-IO through real NFS clients. Booting the emulated machine is slow, so it is one test.

use std::panic::catch_unwind;

use ferry_system_tests::{Face, Program, mpiexec};

use crate::{is_inside, run_inside, testbed, timed};

const NEW_CALLS: &str = "the system calls after Linux 3.10";

/// A program of `io/`, the mount of each of its ranks, and what is lacking.
const JOBS: [(&str, &[&str], &str); 7] = [
    ("every_way", &["v4a", "v3b"], NEW_CALLS),
    ("every_way", &["v4a", "v4b"], ""),
    ("every_way", &["v3a", "v3b"], "locks"),
    ("every_way", &["server", "v4a"], ""),
    ("every_way", &["v4a", "server"], "direct"),
    ("own_locks", &["v4a", "v4b"], ""),
    ("posix_neighbour", &["v4a", "v3b", "server"], ""),
];

#[test]
fn no_byte_is_lost_between_clients() {
    if !is_inside() {
        // The guest finds them built, since compiling there is slow too.
        let built = JOBS.iter().fold(testbed("nfs"), |job, (name, ..)| {
            let program = Program::new(format!("io/{name}.c")).flags(["-DSCALED_DOWN"]);
            job.env(name, program.build(Face::Standard))
        });
        let built =
            built.env("old_kernel", Program::new("fixtures/old_kernel.c").build(Face::Standard));
        return run_inside(built.env("SOFTROCE_TIMEOUT", "580").seconds(600));
    }
    let run = |number: usize| {
        let (name, mounts, lacking) = JOBS[number];
        std::fs::create_dir(format!("/run/server/{number}")).unwrap();
        let folders = mounts.iter().map(|mount| format!("/run/{mount}/{number}"));
        let old_kernel = [std::env::var("old_kernel").unwrap(), "3.10".into()];
        let job = mpiexec(mounts.len()).args(old_kernel.iter().filter(|_| lacking == NEW_CALLS));
        let job = job.arg(std::env::var(name).unwrap()).args(folders);
        let step = || drop(job.env("WITHOUT", lacking).seconds(240).run().expect_success());
        timed(&format!("{:?}", JOBS[number]), step);
    };
    // One boot shows all that is wrong.
    let failed = (0..JOBS.len()).filter(|&number| catch_unwind(|| run(number)).is_err());
    assert_eq!(failed.map(|number| JOBS[number]).collect::<Vec<_>>(), []);
}
