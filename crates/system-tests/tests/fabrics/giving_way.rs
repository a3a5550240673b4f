//! An MTL that does not reach its peer, between two hosts whose other network is left to `tcp`.

use ferry_system_tests::{Cluster, Job, Outcome};

use crate::fixture;

/// What the job says, once, of a fabric that has given way to `tcp`.
pub fn expect_one_warning(outcome: Outcome, fabric: &str) -> Outcome {
    let warning = format!("{fabric} does not reach some ranks, so their messages go on over tcp");
    let is_alone = outcome.stderr.matches("warning").count() == 1;
    outcome.check(is_alone, "should have warned once");
    outcome.expect_stderr(&[&warning])
}

fn on_second_network(cluster: &Cluster, mtl: &str, hosts: &str) -> Job {
    let variables = ["FI_PROVIDER=tcp", "FI_TCP_IFACE=eth1", "UCX_TLS=tcp", "UCX_NET_DEVICES=eth1"];
    let job = cluster.mpiexec(hosts).mca("mtl", mtl).mca("btl_tcp_if_include", "eth0");
    job.args(variables.iter().flat_map(|variable| ["-x", variable]))
}

#[test]
fn an_mtl_that_is_met_with_silence_or_refused_gives_way() {
    let cluster = Cluster::up(2);
    let run = |mtl, faults: [&str; 2]| {
        for (host, fault) in ["h1", "h2"].into_iter().zip(faults) {
            cluster.on(host, "ip").args(fault.split(' ')).run().expect_success();
        }
        let job =
            on_second_network(&cluster, mtl, "h1:2,h2:1").mca("btl_first_contact_timeout", "1");
        let outcome = job.arg(fixture("traffic")).arg("2").run().expect_success();
        expect_one_warning(outcome, mtl).expect_stdout(&["all intact on 3 ranks"]);
    };
    let astray =
        |to| format!("neigh replace 10.78.1.{to} lladdr 02:00:00:00:00:01 dev eth1 nud permanent");
    run("ofi", [&astray(2), &astray(1)]);
    run("ucx", ["route add unreachable 10.78.1.2", "route add unreachable 10.78.1.1"]);
}

#[test]
fn a_peer_that_computes_is_not_taken_for_unreachable() {
    let cluster = Cluster::up(2);
    let job = on_second_network(&cluster, "ofi", "h1,h2").mca("btl_first_contact_timeout", "3");
    job.arg(fixture("late_listener")).run().expect_success().expect_no_stderr();
}
