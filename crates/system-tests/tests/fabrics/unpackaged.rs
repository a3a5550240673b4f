//! What the tests of XPMEM, Portals and MX share. No registry has these, so each test runs on a host
//! that has the device, or on a build that a variable names, and is otherwise skipped.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use ferry_system_tests::{Face, Job, Program, project_file, tool};

use crate::{is_inside, run_inside, testbed, timed};

/// A list, divided by commas. Only the steps whose names contain one of its items are taken.
const STEP: &str = "FERRY_TEST_STEP";
const SECONDS: u64 = 3600;

/// A part of a test, with a name.
pub type Step = (&'static str, fn());

pub struct Unpackaged {
    /// Any one of these shows that this host has the library.
    pub devices: &'static [&'static str],
    /// Names the prefix of a build, which has the library in `lib/`.
    pub variable: &'static str,
    /// In which the build runs, after the shell commands `prelude`, where `$build` is that prefix.
    pub testbed: &'static str,
    pub prelude: &'static str,
    /// Those that the steps run, beside the cases. They are built first, since a guest compiles slowly.
    pub programs: &'static [&'static str],
}

impl Unpackaged {
    /// Takes all steps, so that one boot shows all that is wrong.
    pub fn test(&self, steps: &[Step]) {
        if !is_inside() {
            return self.place().into_iter().for_each(run_inside);
        }
        let wanted = std::env::var(STEP).unwrap_or_default();
        let failed = |(name, step): &&Step| {
            wanted.split(',').any(|it| name.contains(it))
                && catch_unwind(|| timed(name, step)).is_err()
        };
        assert_eq!(steps.iter().filter(failed).map(|(name, _)| *name).collect::<Vec<_>>(), [""; 0]);
    }

    fn place(&self) -> Option<Job> {
        let job = if let Some(build) = std::env::var_os(self.variable) {
            let script =
                format!(r#"export LD_LIBRARY_PATH="$build/lib"; {}; exec "$@""#, self.prelude);
            let job = testbed(self.testbed).env("build", build).args(["sh", "-ec", &script, "sh"]);
            job.env("SOFTROCE_MEM", "12G").env("SOFTROCE_TIMEOUT", (SECONDS - 20).to_string())
        } else if self.devices.iter().any(|device| Path::new(device).exists()) {
            Job::new("env").env("LD_LIBRARY_PATH", library_path())
        } else {
            let devices = self.devices.join(" or ");
            ferry_foreign_layouts::skip(&format!(
                "there is no {devices}, and {} is not set",
                self.variable
            ));
            return None;
        };
        let sources = self.programs.iter().map(|&it| it.into()).chain(cases());
        let built = sources.map(|it| (variable_of(&it), Program::new(it).build(Face::Standard)));
        Some(built.fold(job, |job, (name, program)| job.env(&name, program)).seconds(SECONDS))
    }
}

/// A program of the installed tree, which finds the library as this process does.
pub fn finding_the_library(name: &str) -> Job {
    tool(name).env("LD_LIBRARY_PATH", library_path()).seconds(900)
}

/// One of [`Unpackaged::programs`].
pub fn built(source: &str) -> PathBuf {
    std::env::var_os(variable_of(source)).unwrap_or_else(|| panic!("{source} is not built")).into()
}

/// Runs a program that checks itself, on the most ranks that its header names.
pub fn run_program(mpiexec: Job, source: &str) {
    let program = Program::new(source);
    let ranks = program.header("ranks").flat_map(str::split_whitespace).last().unwrap();
    timed(source, || drop(mpiexec.args(["-n", ranks]).arg(built(source)).run().expect_success()));
}

pub fn run_cases(mpiexec: fn() -> Job) {
    cases().for_each(|case| run_program(mpiexec(), &case));
}

fn cases() -> impl Iterator<Item = String> {
    let folder = project_file("crates/system-tests/tests/programs/cases").read_dir().unwrap();
    folder.map(|entry| format!("cases/{}", entry.unwrap().file_name().display()))
}

fn variable_of(source: &str) -> String {
    source.replace(['/', '.'], "_")
}

fn library_path() -> String {
    std::env::var("LD_LIBRARY_PATH").unwrap_or_default()
}

/// What every MTL of these must do. `mpiexec` names no transport yet.
pub mod mtl {
    use super::*;

    pub fn mpiexec() -> Job {
        finding_the_library("mpiexec")
    }

    /// Everything goes by the MTL.
    pub fn only(name: &str) -> Job {
        mpiexec().mca("pml", "cm").mca("mtl", name)
    }

    pub fn runs_programs(name: &str) {
        let job =
            only(name).args(["--explain", "-n", "3"]).arg(built("fixtures/traffic.c")).arg("2");
        let outcome = job.run().expect_success().expect_stdout(&["all intact on 3 ranks"]);
        outcome.expect_stderr(&[&format!("{name} to 2 ranks")]);
        for source in ["fixtures/pushed.c", "fixtures/changing_pages.c"] {
            only(name).args(["-n", "2"]).arg(built(source)).run().expect_success();
        }
    }

    pub fn shares_a_datatype_with_tcp(name: &str) {
        let job = mpiexec().mca("btl", &format!("self,{name},tcp")).mca("btl_tcp_rail_share", "40");
        let job = job.mca("btl_tcp_if_include", "lo").args(["-n", "2"]);
        job.arg(built("fixtures/split.c")).args([name, "tcp"]).run().expect_success();
    }

    /// The BTL's name selects it under any PML, and ranks without it take TCP.
    pub fn mixes_with_tcp(name: &str) {
        let mut job = mpiexec().mca("pml", "ob1").mca("btl_tcp_if_include", "lo");
        for (btl, then) in [(name, Some(":")), ("self", Some(":")), (name, None)] {
            let program = job.args(["-n", "1"]).mca("btl", &format!("tcp,{btl}"));
            job = program.arg(built("fixtures/routes.c")).args(then);
        }
        let rows = [format!("0: - tcp {name}"), "1: tcp - tcp".into(), format!("2: {name} tcp -")];
        job.run().expect_success().expect_stdout(&rows.each_ref().map(String::as_str));
    }

    pub fn outlasts_a_flood(name: &str) {
        run_program(only(name), "network/flooded_sleeper.c");
    }

    pub fn is_named_when_it_damages_data(name: &str) {
        let run = |pml| {
            let job = mpiexec().mca("pml", pml).mca("mtl", name).args(["-n", "2"]);
            // Otherwise Open-MX sends a copy that the program cannot find.
            let job = job.env("OMX_MEDIUM_SENDQ", "0");
            job.arg(built("fixtures/damage_fabric.c")).arg("either").seconds(120).run()
        };
        run("cm").expect_success().expect_stdout(&["received damaged data"]);
        let report = format!("pml csum: the {name} transport delivered data that differs");
        run("csum,cm").expect_failure().expect_stderr(&[&report]);
    }

    pub fn notices_deaths(name: &str) {
        let job = only(name).args(["-n", "2"]).arg(built("fixtures/untouched.c")).arg("die");
        job.run().expect_failure().expect_stderr(&["rank 1"]);
        let job =
            only(name).args(["--with-ft", "ulfm", "-n", "3"]).arg(built("survival/messages.c"));
        job.run().expect_success().expect_stderr(&["the job goes on"]);
    }

    pub fn is_tried_by_the_doctor(name: &str) {
        let doctor = ferry_system_tests::prefix().join("bin/ferry_info");
        let outcome = only(name).args(["-n", "2"]).arg(doctor).arg("--doctor").run();
        outcome.expect_stdout(&[&format!("{name} from rank 0 to rank 1: latency ")]);
    }

    pub const PROGRAMS: &[&str] = &[
        "fixtures/changing_pages.c",
        "fixtures/damage_fabric.c",
        "fixtures/pushed.c",
        "fixtures/routes.c",
        "fixtures/split.c",
        "fixtures/traffic.c",
        "fixtures/untouched.c",
        "network/flooded_sleeper.c",
        "p2p/progress.c",
        "survival/messages.c",
    ];

    /// The steps for the MTL with this name, followed by any others.
    macro_rules! steps {
        ($name:literal, $library:ident $(, $more:expr)*) => {{
            use $crate::unpackaged::{mtl::*, run_cases, run_program};
            &[
                ("the transport checks", || {
                    $crate::conform(|count| $crate::proxy::join(ferry_transport::mtl::Library::$library, count))
                }),
                ("programs", || runs_programs($name)),
                ("progress", || run_program(only($name), "p2p/progress.c")),
                ("beside tcp", || shares_a_datatype_with_tcp($name)),
                ("mixed ranks", || mixes_with_tcp($name)),
                ("a flood", || outlasts_a_flood($name)),
                ("csum", || is_named_when_it_damages_data($name)),
                ("deaths", || notices_deaths($name)),
                ("the doctor", || is_tried_by_the_doctor($name)),
                $($more,)*
                ("the cases", || run_cases(|| only($name))),
            ]
        }};
    }
    pub(crate) use steps;
}
