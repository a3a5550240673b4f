//! The same tests for each MTL, in the `psm` testbed, whose only network is loopback.

use ferry_system_tests::{Face, Job, Program, prefix};
use ferry_transport::mtl::Library;

use crate::{conform, fixture, is_inside, proxy, run_inside, testbed};

const CASES: [&str; 2] = ["bcast_mixed_types", "ialltoallw_in_place"];
/// Runs its arguments, which must leave no shared memory behind.
const TIDILY: &str = r#""$@" && ! ls -A /dev/shm | grep ."#;

macro_rules! mtls {
    ($($name:ident: $library:ident, $variable:literal = $value:literal;)*) => {$(
        mod $name {
            const MTL: super::Setup = super::Setup { library: super::Library::$library, variable: ($variable, $value) };

            #[test]
            fn passes_the_transport_checks() {
                if super::is_inside() {
super::conform(|count| super::proxy::join(MTL.library, count));
                } else {
                    super::run_inside(MTL.testbed().seconds(180));
                }
            }

            #[test]
            fn runs_programs() {
                MTL.runs_programs();
            }

            #[test]
            fn shares_a_datatype_with_tcp() {
                MTL.shares_a_datatype_with_tcp();
            }

            #[test]
            fn ends_the_job_when_a_rank_is_killed() {
                MTL.ends_the_job_when_a_rank_is_killed();
            }

            #[test]
            fn outlives_its_ranks_if_asked() {
                MTL.outlives_its_ranks_if_asked();
            }

            #[test]
            fn is_named_when_it_damages_data() {
                MTL.is_named_when_it_damages_data();
            }
        }
    )*};
}

mtls! {
    psm: Psm, "PSM_DEVICES" = "self,shm";
    psm2: Psm2, "PSM2_DEVICES" = "self,shm";
    ofi_shm: Ofi, "FI_PROVIDER" = "shm";
    ofi_tcp: Ofi, "FI_PROVIDER" = "tcp";
    ucx_sm: Ucx, "UCX_TLS" = "sm,self";
    ucx_tcp: Ucx, "UCX_TLS" = "tcp";
}

#[test]
fn ofi_works_with_registered_buffers() {
    let mtl = Setup { library: Library::Ofi, variable: ("FI_PROVIDER", "tcp") };
    let job = mtl.mpiexec("3").mca("pml", "cm").mca("mtl_ofi_register_buffers", "true");
    let outcome = job.arg("--explain").arg(fixture("traffic")).arg("2").run().expect_success();
    outcome.expect_stdout(&["all intact on 3 ranks"]).expect_stderr(&["with registered buffers"]);
}

#[test]
fn a_late_answer_to_a_rank_that_has_closed_is_no_error() {
    let mtl = Setup { library: Library::Ofi, variable: ("FI_PROVIDER", "shm") };
    let job = mtl.mpiexec("3").mca("pml", "cm").arg(fixture("late_answer"));
    job.run().expect_success();
}

#[test]
fn a_rank_that_is_away_is_not_taken_for_unreachable() {
    let mtl = Setup { library: Library::Ofi, variable: ("FI_PROVIDER", "shm") };
    let job = mtl.mpiexec("12").mca("btl", "self,tcp").mca("btl_first_contact_timeout", "2");
    job.arg(fixture("late_root")).run().expect_success();
}

#[test]
fn a_session_that_ends_early_outwaits_its_receiver() {
    let mtl = Setup { library: Library::Ofi, variable: ("FI_PROVIDER", "tcp") };
    let job = mtl.mpiexec("2").mca("pml", "cm").arg(fixture("early_session_end"));
    job.run().expect_success();
}

#[test]
fn large_sends_that_wait_for_each_other_are_a_deadlock() {
    let mtl = Setup { library: Library::Ucx, variable: ("UCX_TLS", "tcp") };
    let job = mtl.mpiexec("2").mca("pml", "cm").arg(fixture("pushed")).arg("deadlock");
    job.run().expect_failure().expect_stderr(&["deadlock: ", "MPI_Send"]);
}

struct Setup {
    library: Library,
    /// Chooses the library's path.
    variable: (&'static str, &'static str),
}

impl Setup {
    fn testbed(&self) -> Job {
        testbed("psm").env(self.variable.0, self.variable.1)
    }

    /// `mpiexec`, with this MTL named.
    fn mpiexec(&self, ranks: &str) -> Job {
        let launcher =
            self.testbed().args(["sh", "-c", TIDILY, "sh"]).arg(prefix().join("bin/mpiexec"));
        launcher.args(["-n", ranks]).mca("mtl", self.library.name())
    }

    fn runs_programs(&self) {
        let route = format!("{} to 2 ranks", self.library.name());
        let job =
            self.mpiexec("3").mca("pml", "cm").arg("--explain").arg(fixture("traffic")).arg("2");
        job.run()
            .expect_success()
            .expect_stdout(&["all intact on 3 ranks"])
            .expect_stderr(&[&route]);
        self.mpiexec("2")
            .mca("pml", "cm")
            // Ferry's own crash handlers would pass for the library's.
            .mca("mpi_backtrace", "false")
            .arg(fixture("untouched"))
            .run()
            .expect_success()
            .expect_no_stderr();
        self.mpiexec("2").mca("pml", "cm").arg(fixture("pushed")).run().expect_success();
        for source in ["network/burst_before_computing.c", "p2p/progress.c"] {
            let program = Program::new(source).build(Face::Standard);
            self.mpiexec("2").mca("pml", "cm").arg(program).run().expect_success();
        }
        for case in CASES {
            let program = Program::new(format!("cases/{case}.c"));
            let job = self.mpiexec(program.header("ranks").next().unwrap()).mca("pml", "cm");
            job.arg(program.build(Face::Standard))
                .seconds(120)
                .run()
                .expect_success()
                .expect_no_stderr();
        }
    }

    fn shares_a_datatype_with_tcp(&self) {
        let job = self.mpiexec("2").mca("btl", "self,tcp").mca("btl_tcp_rail_share", "40");
        let job = job.arg("--explain").arg(fixture("split")).args([self.library.name(), "tcp"]);
        job.run().expect_success().expect_stderr(&["40% of each large message by tcp"]);
    }

    fn ends_the_job_when_a_rank_is_killed(&self) {
        let outcome = self.mpiexec("2").mca("pml", "cm").arg(fixture("untouched")).arg("die").run();
        outcome.expect_failure().expect_stderr(&["rank 1"]);
    }

    fn outlives_its_ranks_if_asked(&self) {
        let program = Program::new("survival/messages.c").build(Face::Standard);
        let job = self.mpiexec("3").mca("pml", "cm").args(["--with-ft", "ulfm"]).arg(program);
        job.run().expect_success().expect_stderr(&["the job goes on"]);
    }

    /// Without `csum` the same damage reaches the program, which shows that it is real.
    fn is_named_when_it_damages_data(&self) {
        let run = |pml| {
            let job = self.mpiexec("2").mca("pml", pml);
            let is_in_socket = self.variable.1 == "tcp";
            job.arg(fixture("damage_fabric"))
                .arg(if is_in_socket { "socket" } else { "memory" })
                .run()
        };
        run("cm").expect_success().expect_stdout(&["received damaged data"]);
        let report =
            format!("pml csum: the {} transport delivered data that differs", self.library.name());
        let outcome = run("csum,cm").expect_failure().expect_stderr(&[&report]);
        assert!(!outcome.stdout.contains("received"));
    }
}
