//! `ferry_info`, and the files and variables that it reports on.

use ferry_system_tests::tool;

#[test]
fn a_component_shows_every_knob_with_its_origin() {
    let query = tool("ompi_info")
        .args(["--param", "btl", "vader"])
        .env("OMPI_MCA_btl_vader_eager_limit", "4k");
    query.file("../home/.ferry/mca-params.conf", "\r\nbtl_sm_pool_size = 1m\r\n").run().expect_success().expect_stdout(&[
        "btl_sm_eager_limit\n       value: 4k\n      source: variable OMPI_MCA_btl_vader_eager_limit\n     default: 128k\n",
        ".ferry/mca-params.conf, line 2\n",
        "range: bytes, from 64k to 2m",
        "advice: Raise it",
    ]);
}

#[test]
fn scripts_can_read_the_answer() {
    let query =
        || tool("ferry_info").args(["--all", "--level", "9", "--mca", "btl_sm_queue_depth", "7"]);
    let parsable = query().arg("--parsable").run().expect_success();
    parsable.expect_stdout(&[
        "\nmca:btl:sm:param:btl_sm_queue_depth:value:7\n",
        "\nmca:btl:tcp:version:",
        "\npath:prefix:/",
    ]);

    let json = query().arg("--json").run().expect_success().stdout;
    let script = "import json, sys; print(json.load(sys.stdin)['parameters']['btl_sm_queue_depth']['source'])";
    ferry_system_tests::Job::new("/usr/bin/python3")
        .args(["-c", script])
        .stdin(json)
        .run()
        .expect_stdout(&["command line"]);
}

#[test]
fn mistakes_are_named() {
    tool("ferry_info")
        .arg("--frobnicate")
        .run()
        .expect_failure()
        .expect_stderr(&["--frobnicate", "--help"]);
    tool("ferry_info")
        .mca("btl", "self,vadr")
        .run()
        .expect_failure()
        .expect_stderr(&["\"vadr\"", "\"vader\""]);
}
