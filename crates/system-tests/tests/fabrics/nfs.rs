//! MPI-IO through real NFS clients. Booting the emulated machine is slow, so it is one test.

use std::panic::catch_unwind;

use ferry_system_tests::{Face, Program, mpiexec};

use crate::{is_inside, run_inside, testbed, timed};

/// A program of `io/`, the mount of each of its ranks, and what the file system lacks.
const JOBS: [(&str, &[&str], &str); 6] = [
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
        return run_inside(built.env("SOFTROCE_TIMEOUT", "580").seconds(600));
    }
    let run = |number: usize| {
        let (name, mounts, lacking) = JOBS[number];
        std::fs::create_dir(format!("/run/server/{number}")).unwrap();
        let folders = mounts.iter().map(|mount| format!("/run/{mount}/{number}"));
        let job = mpiexec(mounts.len()).arg(std::env::var(name).unwrap()).args(folders);
        let step = || drop(job.env("WITHOUT", lacking).seconds(240).run().expect_success());
        timed(&format!("{:?}", JOBS[number]), step);
    };
    // One boot shows all that is wrong.
    let failed = (0..JOBS.len()).filter(|&number| catch_unwind(|| run(number)).is_err());
    assert_eq!(failed.map(|number| JOBS[number]).collect::<Vec<_>>(), []);
}
