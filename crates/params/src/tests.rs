use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::load::{Assignment, Loader};
use crate::*;

fn load(variables: &[(&str, &str)], files: &[PathBuf], options: &[(&str, &str)]) -> Loader {
    let variables: Vec<_> =
        variables.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect();
    let option = |&(name, text): &(&str, &str)| Assignment {
        name: name.into(),
        text: text.into(),
        origin: Origin::CommandLine,
    };
    Loader::run(&variables, || files.to_vec(), options.iter().map(option).collect())
}

fn warnings(loader: &Loader) -> Vec<String> {
    loader.warnings.iter().map(Problem::to_string).collect()
}

fn refusal(name: &str, text: &str) -> String {
    load(&[], &[], &[(name, text)]).error.expect("the value is refused").to_string()
}

#[test]
fn every_declaration_is_sound() {
    let mut names = HashSet::new();
    for spec in all() {
        assert_eq!(spec.kind.check(spec.default), Ok(()), "the default of {}", spec.name);
        assert!(spec.help().ends_with('.'), "{} needs a sentence of help", spec.name);
        for name in spec.names() {
            assert!(names.insert(name), "{name} is declared twice");
        }
    }
}

#[test]
fn values_are_read_as_people_write_them() {
    let size = |text| usize::parse(text, &sm::EAGER_LIMIT.spec.kind);
    for text in ["65536", "64k", "64K", "64 KiB", "64kb", "0x10000", "+65536"] {
        assert_eq!(size(text), Some(65536), "{text}");
    }
    for text in ["", "k", "-1", "1.5m", "64,000", "64q", "9999999999999g"] {
        assert_eq!(size(text), None, "{text}");
    }
    assert_eq!(Duration::parse("0.25s", &Kind::Seconds), Some(Duration::from_millis(250)));
    for text in ["-1", "nan", "inf", "1e18"] {
        assert_eq!(Duration::parse(text, &Kind::Seconds), None, "{text}");
    }
    let yields = |text| <&str>::parse(text, &wait::YIELD_WHEN_IDLE.spec.kind);
    assert_eq!(
        ["1", "No", "-1", "maybe"].map(yields),
        [Some("true"), Some("false"), Some("auto"), None]
    );
}

#[test]
fn lists_include_or_exclude() {
    let btl = |text| load(&[], &[], &[("btl", text)]).settings.get(&select::BTL);
    assert!(btl("").allows("tcp") && !btl("").names("tcp"));
    assert!(btl("self, Vader").names("sm") && !btl("self,vader").allows("tcp"));
    assert!(btl("^tcp,openib").allows("sm") && !btl("^tcp,openib").allows("tcp"));
    assert!(refusal("btl", "self,^tcp").contains("very start"));
}

#[test]
fn a_bad_option_is_named() {
    assert_eq!(
        refusal("btl_vader_pool_size", "1"),
        "command line: btl_vader_pool_size cannot be \"1\": expected bytes, from 64k to 2m"
    );
    assert!(refusal("btl", "self,vadr").contains("no component \"vadr\"; did you mean \"vader\"?"));
    assert!(refusal("btl", "self,scif").contains("Xeon Phi"));
    assert!(refusal("btl", "self,knem").contains("sm copies by XPMEM or through the kernel"));
    assert!(refusal("mca_param_files", "/no/such/file").contains("/no/such/file"));
}

#[test]
fn a_bad_variable_only_warns() {
    let loader = load(&[("OMPI_MCA_btl", "self,gm")], &[], &[]);
    assert_eq!(loader.error, None);
    assert!(loader.settings.get(&select::BTL).allows("sm"));
    assert!(
        matches!(&warnings(&loader)[..], [only] if only.starts_with("variable OMPI_MCA_btl:") && only.contains("Myrinet"))
    );
}

#[test]
fn old_job_scripts_run_quietly() {
    let options = [
        ("osc", "ucx"),
        ("coll", "^hcoll"),
        ("io", "romio321"),
        ("plm", "rsh"),
        ("mtl", "^psm,mx"),
        ("btl", "^openib,uct,elan"),
        ("coll_hcoll_enable", "0"),
        ("mpi_warn_on_fork", "0"),
        ("btl_vader_backing_directory", "/tmp"),
        ("btl_vader_single_copy_mechanism", "emulated"),
    ];
    let loader = load(&[], &[], &options);
    assert_eq!((&loader.error, &loader.warnings), (&None, &vec![]));
    assert_eq!(loader.settings.get(&sm::COPY), "none");
}

#[test]
fn slips_warn_once_with_the_nearest_name() {
    let loader = load(
        &[("OMPI_MCA_btl_sm_eager_limt", "1")],
        &[],
        &[("btl_sm_eager_limt", "1"), ("btl", "^tpc")],
    );
    let [name, component] = &warnings(&loader)[..] else { panic!("{:?}", loader.warnings) };
    assert!(name.ends_with("the nearest is \"btl_sm_eager_limit\""), "{name}");
    assert!(component.ends_with("did you mean \"tcp\"?"), "{component}");
    assert!(!is_foreign("mca_param_file"));
}

#[test]
fn a_tuning_file_holds_options_and_variables() {
    let text = "-x A=1 -x B --mca btl self,tcp -x 'C=two words'\r\n\
        \t--x D=\"-x E\"\n--mca plm_rsh_args -x -p 22 -x\n";
    let lines = crate::file::parse(text, "tune".as_ref()).unwrap().into_iter().map(Result::unwrap);
    let found: Vec<_> = lines.map(|it| format!("{} {}", it.name, it.text)).collect();
    let expected = [
        "-x A=1",
        "-x B",
        "btl self,tcp",
        "-x C=two words",
        "-x D=-x E",
        "plm_rsh_args -x -p 22 -x",
    ];
    assert_eq!(found, expected);
}

#[test]
fn stronger_sources_win() {
    let folder = tempfile::tempdir().unwrap();
    let [system, user, named] = [1, 2, 3].map(|value| {
        let path = folder.path().join(format!("tuning, part {value}"));
        std::fs::write(&path, format!("btl_sm_eager_limit = {value}")).unwrap();
        path
    });
    let limit =
        |variables, files, options| load(variables, files, options).settings.get(&sm::EAGER_LIMIT);
    let files = [system, user];
    let variables = [
        ("FERRY_MCA_btl_sm_eager_limit", "5"),
        ("OMPI_MCA_btl_vader_eager_limit", "4"),
        ("FERRY_MCA_mca_param_files", named.to_str().unwrap()),
    ];
    assert_eq!(limit(&[], &files[..1], &[]), 1);
    assert_eq!(limit(&[], &files, &[]), 2);
    assert_eq!(limit(&variables[2..], &files, &[]), 3);
    assert_eq!(limit(&variables[1..], &files, &[]), 4);
    assert_eq!(limit(&variables, &files, &[]), 5);
    assert_eq!(limit(&variables, &files, &[("btl_sm_eager_limit", "6")]), 6);
}

#[test]
fn ranks_inherit_values_and_origins_without_warnings() {
    let variables =
        [("OMPI_MCA_nonsense", "1"), ("OMPI_MCA_btl", "self"), ("FERRY_MCA_mpi_wait_spin_us", "7")];
    let launcher = load(&variables, &[], &[("btl", "^vader")]);
    assert_eq!(launcher.warnings.len(), 2);
    assert!(warnings(&launcher)[1].contains("slower route"));

    let handoff = launcher.settings.handoff();
    let set_by_a_script = ("FERRY_MCA_btl_sm_queue_depth", "2");
    let rank = load(
        &[&variables[..], &[(HANDOFF_VARIABLE, &handoff), set_by_a_script]].concat(),
        &[],
        &[],
    );
    assert_eq!(rank.warnings, []);
    assert_eq!(rank.settings.text(&select::BTL.spec), "^vader");
    assert_eq!(rank.settings.origin(&select::BTL.spec), &Origin::CommandLine);
    assert_eq!(
        rank.settings.origin(&wait::SPIN_MICROSECONDS.spec).to_string(),
        "variable FERRY_MCA_mpi_wait_spin_us"
    );
    assert_eq!(rank.settings.get(&sm::QUEUE_DEPTH), 2);
}

#[test]
fn files_are_read_as_people_type_them() {
    let content = "\u{feff}# tuning\r\n\r\n\tBTL\t=\t\"self,tcp\"  # why\r\n--mca pml ob1\ra = 'x # y'\nbtl self\n";
    let describe = |line: Result<Assignment, Problem>| match line {
        Ok(Assignment { name, text, origin }) => format!("{origin}: {name}={text}"),
        Err(problem) => problem.to_string(),
    };
    let lines: Vec<_> =
        file::parse(content, Path::new("f")).unwrap().into_iter().map(describe).collect();
    let expected = [
        "file f, line 3: BTL=self,tcp",
        "file f, line 4: pml=ob1",
        "file f, line 5: a=x # y",
        "file f, line 6: expected NAME = VALUE, found \"btl self\" (ignored)",
    ];
    assert_eq!(lines, expected);
    assert!(refusal("mca_param_files", "/dev/zero").contains("larger than 1 MiB"));
    assert!(file::parse("b\0t\0l\0", Path::new("f")).is_err());
}
