//! Jobs on two hosts whose networks are damaged, cut and visited by strangers. The rules spare
//! port 22, so it is the transport that must notice, not the launcher.

use super::{INTACT, traffic};
use ferry_system_tests::{Cluster, Job, Outcome};

fn shell(cluster: &Cluster, host: &str, script: &str) -> Outcome {
    cluster.on(host, "bash").args(["-ec", script]).run().expect_success()
}

/// Applies an nftables rule to the packets of ranks as they reach `host`.
fn filter(cluster: &Cluster, host: &str, rule: &str) {
    let table = format!(
        "table inet faults {{\n chain input {{\n type filter hook input priority 0\n \
         tcp sport 22 accept\n tcp dport 22 accept\n meta l4proto tcp {rule}\n }}\n }}\n"
    );
    cluster.on(host, "nft").args(["-f", "rules"]).file("rules", table).run().expect_success();
}

/// Overwrites four bytes well inside the payload.
const DAMAGE: &str = "@th,4000,32 set 0x5a5a5a5a";

fn two_hosts(cluster: &Cluster) -> Job {
    cluster.mpiexec("h1,h2").mca("btl_tcp_timeout", "4")
}

fn rounds(job: Job, count: u32) -> Outcome {
    job.arg(traffic()).arg(count.to_string()).run()
}

/// Runs `interfere` while messages flow, and then lets the job end.
fn meanwhile(job: Job, interfere: impl FnOnce()) -> Outcome {
    let stop = job.folder().join("stop");
    let running = job.arg(traffic()).start();
    running.wait_for("running");
    interfere();
    std::fs::write(stop, "").unwrap();
    running.finish()
}

fn bytes_received(cluster: &Cluster, interface: &str) -> u64 {
    let script = format!("awk '$1 == \"{interface}:\" {{print $2}}' /proc/net/dev");
    shell(cluster, "h2", &script).stdout.trim().parse().unwrap()
}

#[test]
fn altered_payloads_are_sent_again_and_reported_once() {
    let cluster = Cluster::up(2);
    filter(&cluster, "h2", &format!("meta length > 1000 numgen inc mod 11 0 {DAMAGE}"));
    let outcome = rounds(two_hosts(&cluster), 5).expect_success().expect_stdout(INTACT);
    outcome.check(outcome.stderr.matches("damaged").count() == 1, "should have warned once");
    outcome.expect_stderr(&["from rank 0 on h1 reached h2 damaged over eth"]);
}

#[test]
fn altered_headers_mean_reconnecting() {
    let cluster = Cluster::up(2);
    // A small packet starts with a head, after 32 bytes of TCP's own.
    let rule = "meta length 100-170 numgen inc mod 23 22 @th,288,32 set 0x5a5a5a5a";
    filter(&cluster, "h2", rule);
    rounds(two_hosts(&cluster), 8)
        .expect_success()
        .expect_stdout(INTACT)
        .expect_stderr(&["damaged"]);
}

#[test]
fn persistent_damage_ends_the_job_and_names_the_link() {
    let cluster = Cluster::up(2);
    filter(&cluster, "h2", &format!("meta length > 600 {DAMAGE}"));
    let outcome = rounds(two_hosts(&cluster).mca("btl_tcp_if_include", "eth1"), 1);
    outcome
        .expect_failure()
        .expect_stderr(&["eth1 (10.78.1.2 to 10.78.1.1)", "100 times in a row"]);

    let unguarded = two_hosts(&cluster).mca("btl_tcp_checksum", "false").mca("pml", "csum");
    rounds(unguarded, 1).expect_failure().expect_stderr(&["the tcp transport delivered"]);
}

#[test]
fn five_percent_loss_loses_nothing() {
    let cluster = Cluster::up(2);
    for host in ["h1", "h2"] {
        filter(&cluster, host, "numgen random mod 100 < 5 counter drop");
    }
    rounds(cluster.mpiexec("h1,h2"), 1).expect_success().expect_stdout(INTACT);
    shell(&cluster, "h2", "nft list ruleset | grep -q 'counter packets [1-9]'");
}

#[test]
fn bulk_data_is_striped_by_bandwidth() {
    let cluster = Cluster::up(2);
    let shares = || {
        let before = ["eth0", "eth1"].map(|name| (name, bytes_received(&cluster, name)));
        rounds(two_hosts(&cluster), 10).expect_success();
        before.map(|(name, before)| bytes_received(&cluster, name) - before)
    };
    let [first, second] = shares();
    assert!(first.min(second) > 1 << 20, "{first} and {second}");
    shell(&cluster, "h1", "tc qdisc add dev eth1 root tbf rate 10mbit burst 32k latency 1s");
    let [fast, slow] = shares();
    assert!(slow > 0 && fast > 5 * slow, "{fast} and {slow}");
}

#[test]
fn traffic_moves_off_a_rail_that_is_cut() {
    // Frames take eth0 while it works; eth1 carries only bulk data.
    for cut in ["iifname eth0 drop", "iifname eth1 drop", "iifname eth0 reject with tcp reset"] {
        let cluster = Cluster::up(2);
        let outcome = meanwhile(two_hosts(&cluster), || filter(&cluster, "h2", cut));
        outcome.expect_success().expect_stdout(INTACT);
    }
}

#[test]
fn traffic_moves_off_an_interface_that_goes_down() {
    let cluster = Cluster::up(2);
    let outcome =
        meanwhile(two_hosts(&cluster), || drop(shell(&cluster, "h2", "ip link set eth1 down")));
    outcome.expect_success().expect_stdout(INTACT);
}

#[test]
fn with_all_rails_cut_the_job_ends_and_names_each_address() {
    let cluster = Cluster::up(2);
    let outcome = meanwhile(two_hosts(&cluster), || filter(&cluster, "h2", "drop"));
    outcome.expect_failure().expect_stderr(&["no path from", "h1", "h2", "10.78.0.", "10.78.1."]);
}

#[test]
fn a_host_that_loses_power_ends_the_job() {
    let cluster = Cluster::up(2);
    let power_off = "ip link set eth0 down; ip link set eth1 down
        for process in /proc/[0-9]*; do
            [ $process = /proc/$$ ] || [ ! $process/ns/net -ef /proc/$$/ns/net ] || kill -9 ${process#/proc/} || :
        done";
    let outcome = meanwhile(two_hosts(&cluster), || drop(shell(&cluster, "h2", power_off)));
    outcome.expect_failure().expect_stderr(&["no path from h1 to rank 1 on h2", "10.78.0.2"]);
}

#[test]
fn a_path_that_drops_large_packets_is_named() {
    let cluster = Cluster::up(2);
    filter(&cluster, "h2", "meta length > 600 drop");
    let job = two_hosts(&cluster).mca("btl_tcp_if_include", "eth0");
    rounds(job, 1).expect_failure().expect_stderr(&["check the MTU"]);
}

#[test]
fn dead_addresses_cost_nothing_even_when_listed_first() {
    let cluster = Cluster::up(2);
    for host in ["h1", "h2"] {
        let bridge = "ip link add docker0 type veth peer name inside; ip link set inside up
            ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up";
        shell(&cluster, host, bridge);
        filter(&cluster, host, "iifname eth0 drop");
    }
    let outcome = rounds(two_hosts(&cluster).arg("--explain"), 2).expect_success();
    outcome.check(!outcome.stderr.contains("warning"), "should not have warned");
    outcome.expect_stderr(&["over eth1 (10.78.1.1 to 10.78.1.2)\n"]);
}

#[test]
fn links_may_have_different_mtus() {
    let cluster = Cluster::up(2);
    // Without segmentation offload, packets really have the size of the MTU.
    shell(
        &cluster,
        "h1",
        "ip link set eth0 mtu 576 gso_max_segs 1; ip link set eth1 gso_max_segs 1",
    );
    shell(
        &cluster,
        "h2",
        "ip link set eth1 mtu 1280 gso_max_segs 1; ip link set eth0 gso_max_segs 1",
    );
    rounds(two_hosts(&cluster), 2).expect_success().expect_stdout(INTACT).expect_no_stderr();
}

#[test]
fn ipv6_works_alone_and_makes_no_second_rail_beside_ipv4() {
    let cluster = Cluster::up(2);
    for host in 1..=2 {
        shell(
            &cluster,
            &format!("h{host}"),
            &format!("ip addr add fd78::{host}/64 dev eth1 nodad"),
        );
    }
    let explain = |include| {
        let job = two_hosts(&cluster).arg("--explain").mca("btl_tcp_if_include", include);
        rounds(job, 1).expect_success()
    };
    explain("fd78::/64").expect_stderr(&["over eth1 (fd78::1 to fd78::2)\n"]);
    let both = explain("eth1");
    both.check(both.stderr.matches("eth1 (").count() == 1, "should have had one rail");
}

#[test]
fn shared_memory_and_tcp_mix_in_one_job() {
    let cluster = Cluster::up(3);
    let outcome = rounds(cluster.mpiexec("h1:2,h2:2,h3:2").arg("--explain"), 2).expect_success();
    let parts = ["sm to 1 rank", "tcp to 2 hosts (h2, h3)", "eth0 (10.78.0.1", "eth1 (10.78.1.1"];
    outcome.expect_stdout(&["all intact on 6 ranks"]).expect_stderr(&parts);
}

#[test]
fn strangers_and_garbage_do_not_disturb_a_job() {
    let cluster = Cluster::up(2);
    let job =
        two_hosts(&cluster).mca("btl_tcp_port_min_v4", "20000").mca("btl_tcp_port_range_v4", "1");
    let visits = "port=/dev/tcp/h1/20000
        for _ in {1..200}; do exec {stalled}<>$port; done
        for text in '' FerryTC1 'GET / HTTP/1.0'; do
            exec 3<>$port
            (printf %s \"$text\"; head -c 1000000 /dev/urandom) >&3 || :
            [ -z \"$(head -c 1 <&3)\" ]
        done";
    let outcome = meanwhile(job, || drop(shell(&cluster, "h2", visits)));
    outcome.expect_success().expect_stdout(INTACT).expect_no_stderr();
}
