//! What `#[ferry_mpi::test]` expands to.
//!
//! The test binary plays three parts. As the test it starts itself as the launcher, which starts
//! it again as each rank, with that one test selected.

use crate::Comm;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio, Termination};
use std::{env, panic, process};

/// The program name under which a test binary is the launcher.
const LAUNCHER: &str = "ferry-test-launcher";
/// Set for the ranks.
const RANK_VARIABLE: &str = "FERRY_TEST_RANK";
/// Proof from a rank that it ran the test to its end.
const PASSED: &str = "this rank passed";

/// The time limit of a test that names none.
pub const SECONDS: u64 = 120;

#[doc(hidden)]
#[macro_export]
macro_rules! test_on_ranks {
    ({ ranks = $ranks:expr $(, seconds = $seconds:expr)? $(,)? }
     { $(#[$attribute:meta])* $visibility:vis fn $name:ident $($rest:tt)* }) => {
        #[::core::prelude::v1::test]
        $(#[$attribute])*
        $visibility fn $name() {
            // The launcher needs a process with no other thread, so it runs before `main`.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static LAUNCH: extern "C" fn() = $crate::testing::launch_if_asked;
            fn $name $($rest)*
            let seconds = [$($seconds,)? $crate::testing::SECONDS][0];
            $crate::testing::run(concat!(module_path!(), "::", stringify!($name)), $ranks, seconds, $name)
        }
    };
}

/// One number of ranks, or an array of them.
pub trait RankCounts {
    fn counts(&self) -> &[usize];
}

impl RankCounts for usize {
    fn counts(&self) -> &[usize] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> RankCounts for [usize; N] {
    fn counts(&self) -> &[usize] {
        self
    }
}

/// Runs the test at `path` on each number of ranks, or as a rank runs its `body`.
pub fn run<R: Termination>(
    path: &str,
    ranks: impl RankCounts,
    seconds: u64,
    body: fn(&'static Comm) -> R,
) {
    if env::var_os(RANK_VARIABLE).is_some() {
        be_rank(body);
    }
    let (_crate, name) = path.split_once("::").expect("a test is in a crate");
    for &ranks in ranks.counts() {
        let program = env::current_exe().expect("cannot find the test's own program");
        let output = Command::new(&program)
            .arg0(LAUNCHER)
            .args(["-n", &ranks.to_string(), "--timeout", &seconds.to_string()])
            .args(["--host", &format!("localhost:{ranks}"), "--bind-to", "none", "--tag-output"])
            .arg(&program)
            .args(["--exact", name, "--include-ignored", "--nocapture", "--quiet"])
            .env(RANK_VARIABLE, "1")
            .stdin(Stdio::null())
            .output()
            .expect("cannot start the test's launcher");
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        print!("{stdout}");
        assert!(
            output.status.success() && stdout.matches(PASSED).count() == ranks,
            "the job of {ranks} ranks failed ({}):\n{stderr}",
            output.status
        );
        eprint!("{stderr}");
    }
}

fn be_rank<R: Termination>(body: fn(&'static Comm) -> R) -> ! {
    let result = panic::catch_unwind(|| crate::world().map(body).report());
    let has_passed = result.is_ok_and(|code| code == ExitCode::SUCCESS);
    if has_passed {
        println!("{PASSED}");
    }
    process::exit(if has_passed { 0 } else { 101 })
}

/// Becomes the launcher if that is what this process was started as.
pub extern "C" fn launch_if_asked() {
    if env::args_os().next().is_some_and(|name| name == LAUNCHER) {
        process::exit(ferry_launcher::main(env::args_os()).into());
    }
}
