//! Which fabric is chosen. The `psm` testbed shows an Omni-Path and a True Scale adapter.

use ferry_system_tests::{Cluster, Job, mpiexec, prefix, tool};

use crate::{fixture, testbed};

/// `mpiexec --explain` for ranks that may not share memory.
fn apart() -> Job {
    testbed("psm").arg(prefix().join("bin/mpiexec")).arg("--explain").mca("btl", "^sm")
}

#[test]
fn an_adapters_own_library_wins_and_can_be_ruled_out() {
    for (excluded, chosen) in [("^ucx", "psm2"), ("^psm2", "psm"), ("^psm,psm2", "tcp")] {
        let outcome = apart().mca("mtl", excluded).args(["-n", "2"]).arg(fixture("ring")).run();
        let outcome = outcome.expect_success().expect_stderr(&[&format!(" {chosen} to 1 rank")]);
        // These adapters have no verbs driver, so `openib` is present and unusable.
        let warnings =
            outcome.stderr.matches("fall back to tcp, which is much slower (openib: ").count();
        outcome
            .check(warnings == usize::from(chosen == "tcp"), "should warn once, and only of tcp");
    }
}

/// Runs `mpiexec` for two ranks that may not share memory, once `script` has changed the host.
fn after(script: &str) -> Job {
    let job = testbed("psm").args(["sh", "-ec", &format!("{script}; exec \"$@\""), "sh"]);
    job.arg(prefix().join("bin/mpiexec")).args(["-n", "2"]).mca("btl", "^sm")
}

#[test]
fn ucx_is_passed_over_if_it_cannot_use_the_adapter() {
    let job = || after("cd /sys/class/infiniband; rm -r qib0; mv hfi1_0 mlx5_0; cd -");
    let outcome = job().arg(fixture("routes")).run().expect_success().expect_stdout(&["0: - tcp"]);
    outcome.expect_stderr(&["ucx: UCX has no transport for the adapter, only ", "tcp"]);
    let doctor = job().arg(prefix().join("bin/ferry_info")).arg("--doctor").run().expect_status(1);
    doctor.expect_stdout(&["ucx cannot be used: UCX has no transport", "openib cannot be used"]);
}

/// Libfabric needs the real library too, so all that shows is that it was tried.
#[test]
fn omni_path_without_its_library_is_left_to_libfabric() {
    let broken =
        r#"rm -r /sys/class/infiniband/qib0; : >libpsm2.so.2; export LD_LIBRARY_PATH="$PWD""#;
    let outcome = after(broken).arg(fixture("routes")).run().expect_success();
    outcome.expect_stdout(&["0: - tcp"]).expect_stderr(&["(psm2: ", "libpsm2.so.2", "; ofi: "]);
}

/// Open MPI's BTL of that name is for one-sided calls only, and many sites leave it out.
#[test]
fn leaving_out_the_ofi_btl_keeps_the_mtl() {
    let job = after("cd /sys/class/infiniband; rm -r qib0; mv hfi1_0 efa_0; cd -");
    let outcome = job.mca("btl", "^sm,ofi").arg("--explain").arg(fixture("ring")).run();
    let outcome = outcome.expect_success().expect_stderr(&["ofi"]);
    outcome.check(!outcome.stderr.contains("ofi: ruled out"), "should have tried libfabric");
}

#[test]
fn the_doctor_tries_every_library() {
    let job = after("export FI_PROVIDER=tcp").mca("mtl", "psm2,psm,ofi,ucx");
    let outcome = job.arg(prefix().join("bin/ferry_info")).arg("--doctor").run();
    let tried =
        ["psm2", "psm", "ofi", "ucx"].map(|mtl| format!("{mtl} from rank 0 to rank 1: latency "));
    outcome.expect_status(1).expect_stdout(&tried.each_ref().map(String::as_str));
}

#[test]
fn each_pair_takes_the_best_that_both_have() {
    let mut job = apart();
    for mtl in ["psm2,psm,ucx", "psm2,ucx", "psm", "ucx", "^psm,psm2"] {
        job = job
            .args(["-n", "1"])
            .mca("mtl", mtl)
            .arg(fixture("routes"))
            .args((mtl != "^psm,psm2").then_some(":"));
    }
    let rows = [
        "0: - psm2 psm ucx tcp",
        "1: psm2 - tcp ucx tcp",
        "2: psm tcp - tcp tcp",
        "3: ucx ucx tcp - tcp",
        "4: tcp tcp tcp tcp -",
    ];
    job.run().expect_success().expect_stdout(&rows);
}

#[test]
fn an_mtl_joins_hosts_while_shared_memory_serves_each() {
    let cluster = Cluster::up(2);
    for mtl in ["ofi", "ucx"] {
        let job = cluster.mpiexec("h1:2,h2:1").mca("mtl", mtl).arg(fixture("routes"));
        job.run()
            .expect_success()
            .expect_stdout(&[&format!("0: - sm {mtl}"), &format!("2: {mtl} {mtl} -")]);
    }
}

#[test]
fn pml_ucx_selects_that_mtl() {
    let job = testbed("psm").arg(prefix().join("bin/mpiexec")).args(["-n", "2"]).mca("pml", "ucx");
    job.arg(fixture("routes"))
        .run()
        .expect_success()
        .expect_stdout(&["0: - ucx"])
        .expect_no_stderr();
}

#[test]
fn an_mtl_that_cannot_work_says_why() {
    let job = |mtl| {
        testbed("psm")
            .arg(prefix().join("bin/mpiexec"))
            .args(["-n", "2"])
            .mca("pml", "cm")
            .mca("mtl", mtl)
    };
    let outcome = job("ofi").mca("mtl_ofi_provider_include", "warp").arg(fixture("ring")).run();
    outcome.expect_failure().expect_stderr(&[
        "no transport joins",
        "ofi: no permitted provider",
        "tcp;ofi_rxm",
    ]);
}

#[test]
fn with_no_adapter_no_library_is_loaded() {
    let job = mpiexec(2).mca("btl", "^sm").env("LD_DEBUG", "files").arg(fixture("ring"));
    let outcome = job.run().expect_success().expect_stderr(&["file=libmpi_abi"]);
    let is_loaded =
        ["libibverbs", "libpsm", "libfabric", "libucp", "libportals", "libmyri", "libxpmem"]
            .iter()
            .any(|name| outcome.stderr.contains(name));
    outcome.check(!is_loaded, "should have loaded no fabric's library");
    assert!(!tool("ferry_info").run().expect_success().stdout.contains(" port: "));
}
