//! Lines of real job scripts, as their authors wrote them for other launchers.

use ferry_system_tests::{Job, prefix, project_file};

macro_rules! scripts {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            let script = project_file(concat!("crates/system-tests/tests/scripts/", stringify!($name), ".sh"));
            Job::new("bash").arg(script).arg(prefix()).run().expect_success().expect_stdout(&["ok  "]);
        }
    )*};
}

scripts! {
    configfile_forms env_list_and_tune host_forms intel_job_script map_by_forms output_options stdin_to_all version_probes
}
