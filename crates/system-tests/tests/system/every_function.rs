//! Shows that the self-checking programs test every function, by breaking each in turn.
//!
//! The programs first run whole, to learn where each function is called and succeeds. Then one function at
//! a time does nothing at those places but claim success, and some program must fail or hang because of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ferry_c_declarations::{Kind, functions};
use ferry_system_tests::{Face, Job, Program, project_file, tool};

/// Doing nothing is right for these, or cannot be told from what they do. They are made to fail instead.
const WITHOUT_VISIBLE_EFFECT: &[&str] = &[
    "MPI_Abi_set_fortran_booleans",
    "MPI_Abi_set_fortran_info",
    "MPI_File_sync",
    "MPI_Free_mem",
    "MPI_Pcontrol",
    "MPI_T_category_get_categories",
    "MPI_T_event_callback_set_info",
    "MPI_T_event_handle_set_info",
    "MPI_T_event_set_dropped_handler",
    "MPI_Win_sync",
];
/// It never returns. `faults.rs` judges it from outside.
const JUDGED_ELSEWHERE: &str = "MPI_Abort";
const MPI_ERR_OTHER: &str = "16";
/// Jobs that hang take no processor, so several run at once.
const WORKERS: usize = 4;

/// A program that passes, and what it calls.
struct Witness {
    program: Program,
    binary: PathBuf,
    took: Duration,
    /// For each function, the places where it always succeeded.
    places: BTreeMap<String, Vec<String>>,
}

#[test]
fn some_program_fails_when_any_function_does_nothing() {
    let built = build_saboteur();
    let saboteur = built.folder().join("saboteur.so");
    let mut witnesses = in_parallel(programs(), |program| Some(Witness::new(program, &saboteur)));
    witnesses.sort_by_key(|witness| witness.took);

    let names = forms().map(|(name, _)| name).filter(|name| name != JUDGED_ELSEWHERE);
    let mut faults = in_parallel(names.collect(), |name| {
        let callers: Vec<_> =
            witnesses.iter().filter(|one| one.places.contains_key(&name)).collect();
        if callers.is_empty() {
            return Some(format!("{name} never succeeds in any program"));
        }
        let is_noticed = callers.iter().any(|caller| caller.fails_without(&name, &saboteur));
        (!is_noticed).then(|| format!("{name} can be broken, and no program notices"))
    });
    faults.sort();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

impl Witness {
    fn new(program: Program, saboteur: &Path) -> Self {
        let binary = program.build(Face::Standard);
        let mut witness = Self { program, binary, took: Duration::ZERO, places: BTreeMap::new() };
        let (job, began) = (tool("mpiexec"), Instant::now());
        let log = job.folder().join("../calls");
        let outcome = witness.launch(job.env("SABOTAGE_LOG", log), saboteur).run().expect_success();
        witness.took = began.elapsed();
        let calls = outcome.read("../calls");
        let calls: BTreeSet<_> = calls.lines().collect();
        for call in calls.iter().filter_map(|line| line.strip_suffix(" ok")) {
            if !calls.contains(&*format!("{call} failed")) {
                let (name, place) = call.split_once(' ').unwrap();
                witness.places.entry(name.into()).or_default().push(place.into());
            }
        }
        witness
    }

    fn fails_without(&self, name: &str, saboteur: &Path) -> bool {
        let result = if WITHOUT_VISIBLE_EFFECT.contains(&name) { MPI_ERR_OTHER } else { "0" };
        let patience = 2 + (4 * self.took).as_secs();
        let job = tool("mpiexec")
            .env("SABOTAGE", name)
            .env("SABOTAGE_RESULT", result)
            .env("SABOTAGE_PLACES", format!(",{},", self.places[name].join(",")))
            .args(["--timeout", &patience.to_string()])
            .seconds(patience + 60);
        !self.launch(job, saboteur).run().status.success()
    }

    /// Completes a command line of `mpiexec`, for the most ranks that the program takes.
    fn launch(&self, job: Job, saboteur: &Path) -> Job {
        job.args(["-x", &format!("LD_PRELOAD={}", saboteur.display())])
            .args(self.program.header("options"))
            .args(["-n", self.program.header("ranks").last().unwrap()])
            .arg(&self.binary)
            .args(self.program.header("arguments"))
    }
}

/// The self-checking programs of the standard face, but for the heavy ones, which have time limits of their own.
fn programs() -> Vec<Program> {
    let entries =
        |folder| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let topics = entries(project_file("crates/system-tests/tests/programs"));
    let sources = topics.filter(|topic| !topic.ends_with("fixtures")).flat_map(entries);
    let is_wanted = |program: &Program| {
        let variants: Vec<_> = program.header("variants").collect();
        (variants.is_empty() || variants.contains(&"standard"))
            && program.header("seconds").count() == 0
    };
    let sources = sources.filter(|path| path.extension().is_some_and(|end| end == "c"));
    sources.map(Program::new).filter(is_wanted).collect()
}

/// Each C name of the standard face, and what it returns if not an error code.
fn forms() -> impl Iterator<Item = (String, Option<Kind>)> {
    let present = functions().into_iter().filter(|function| function.is_on("standard"));
    // What MPI-3.0 removed is tested on the faces whose headers always had it.
    let is_standard = |it: &ferry_c_declarations::Function| {
        !it.is("extra") || it.body.starts_with("handle_") || it.body == "convert_status"
    };
    let present = present.filter(is_standard);
    present.flat_map(|function| {
        function.forms().into_iter().map(move |(name, _)| (name, function.returns))
    })
}

fn build_saboteur() -> ferry_system_tests::Outcome {
    let wrapper = |(name, returns)| match returns {
        None => format!("WRAP(int, {name}, 1)\n"),
        Some(Kind::Double) => format!("WRAP(double, {name}, 0)\n"),
        Some(_) => format!("WRAP(long, {name}, 0)\n"),
    };
    Job::new("cc")
        .file("functions.h", forms().map(wrapper).collect::<String>())
        .args(["-shared", "-fPIC", "-I.", "-o", "saboteur.so"])
        .arg(project_file("crates/system-tests/tests/programs/fixtures/saboteur.c"))
        .run()
        .expect_success()
}

fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> Option<R> + Sync) -> Vec<R> {
    let items = Mutex::new(items.into_iter());
    let worker = || {
        std::iter::from_fn(|| items.lock().unwrap().next()).filter_map(&work).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}
