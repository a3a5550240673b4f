//! `-gpus-per-proc`, on made-up kernel files.

use ferry_system_tests::{Job, prefix};

use super::sorted_lines;

/// Describes GPUs `a` to `d`, two near each of the first two processors, and those in the reverse order. A
/// fifth has no device, as if a cgroup withheld it. `$0` is `mpiexec`.
const HOST: &str = r#"
    near() { "$0" -n 2 --bind-to hwthread -l sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | sed -n "s/^\[$1\] //p"; }
    first=$(near 0) second=$(near 1)
    mkdir dev; touch dev/null; mount --bind /dev/null dev/null; mount --rbind dev /dev
    mount -t tmpfs made-up /proc/driver; mount -t tmpfs made-up /sys/bus
    gpu() {
        mkdir -p /proc/driver/nvidia/gpus/$2 /sys/bus/pci/devices/$2
        printf 'Model: \t\t X\nGPU UUID: \t GPU-%s\nDevice Minor: \t %s\nGPU Excluded:\t No\n' "$1" $3 \
            >/proc/driver/nvidia/gpus/$2/information
        echo $4 >/sys/bus/pci/devices/$2/local_cpulist
    }
    if [ "$GPUS" != none ]; then
        gpu e 0000:01:00.0 4 $first
        gpu "$GPUS" 0000:07:00.0 3 $second; gpu b 0000:0b:00.0 2 $second
        gpu c 0000:85:00.0 1 $first; gpu d 0000:c5:00.0 0 $first
        touch /dev/nvidia0 /dev/nvidia1 /dev/nvidia2 /dev/nvidia3
    fi
    exec "$0" -l "$@" sh -c 'echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER'"#;

fn mpiexec(options: &str) -> Job {
    let shell = Job::new("unshare").args(["--map-root-user", "--mount", "sh", "-ec", HOST]);
    shell.env("GPUS", "a").arg(prefix().join("bin/mpiexec")).args(options.split(' '))
}

#[track_caller]
fn expect(job: Job, lists: &str) {
    assert_eq!(sorted_lines(job.run()).join(" "), lists);
}

#[test]
fn each_rank_gets_the_nearest() {
    let bound = |each| mpiexec(&format!("-n 2 --bind-to hwthread -gpus-per-proc {each}"));
    expect(bound("1"), "[0] GPU-c [1] GPU-a");
    expect(bound("2"), "[0] GPU-c,GPU-d [1] GPU-a,GPU-b");
    expect(bound("AUTO"), "[0]  [1] ");
    expect(bound("1").env("CUDA_VISIBLE_DEVICES", "1,3"), "[0] 3 [1] 1");
    expect(bound("1").args(["-x", "CUDA_VISIBLE_DEVICES=GPU-b"]), "[0] GPU-b [1] GPU-b");
    let unnamed = bound("1").env("GPUS", "????").env("CUDA_DEVICE_ORDER", "FASTEST_FIRST");
    expect(unnamed, "[0] 2 PCI_BUS_ID [1] 0 PCI_BUS_ID");
    bound("1").arg("--report-bindings").run().expect_stderr(&[", and has GPUs GPU-a"]);
}

#[test]
fn too_few_are_shared_and_none_is_an_error() {
    let lists = "[0] GPU-a [1] GPU-b [2] GPU-c [3] GPU-d [4] GPU-a";
    expect(mpiexec("-n 5 --bind-to none -gpus-per-proc 1"), lists);
    let outcome = mpiexec("-n 1 -gpus-per-proc 5").run().expect_success();
    outcome.expect_stderr(&["a host has only 4"]).expect_stdout(&["GPU-a,GPU-b,GPU-c,GPU-d"]);
    let one = || mpiexec("-n 1 -gpus-per-proc 1");
    one().env("GPUS", "none").run().expect_failure().expect_stderr(&["on host", "no NVIDIA GPU"]);
    let hidden = one().env("CUDA_VISIBLE_DEVICES", "-1").run().expect_failure();
    hidden.expect_stderr(&["CUDA_VISIBLE_DEVICES=-1 leaves no GPU"]);
    mpiexec("-gpus-per-proc 0").run().expect_failure().expect_stderr(&["\"0\" is not a number"]);
}
