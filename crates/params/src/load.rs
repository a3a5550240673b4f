//! Gathers settings from files, the environment and the command line, weakest first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{HANDOFF_VARIABLE, Origin, Problem, Settings, all, file, install_prefix, select};

/// Variable prefixes, weakest first.
const PREFIXES: [&str; 3] = ["PRTE_MCA_", "OMPI_MCA_", "FERRY_MCA_"];
/// With these, another library binds its ranks whoever starts them. Ferry leaves that to the launcher.
const BINDING_VARIABLES: &str = "MV2_CPU_MAPPING MV2_CPU_BINDING_LEVEL MV2_CPU_BINDING_POLICY MV2_THREADS_PER_PROCESS \
    MVP_CPU_MAPPING MVP_CPU_BINDING_LEVEL MVP_CPU_BINDING_POLICY MVP_THREADS_PER_PROCESS";
/// Files under the home folder, weakest first.
const USER_FILES: [&str; 2] = [".openmpi/mca-params.conf", ".ferry/mca-params.conf"];

/// One `name = value`, from any source.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// As it was written, less a variable's prefix.
    pub name: String,
    /// The value.
    pub text: String,
    /// Who made it.
    pub origin: Origin,
}

impl Settings {
    /// The settings of this process, and warnings to show for whatever had to be ignored.
    ///
    /// Under Ferry's launcher these are the launcher's settings: no file is read, and only a variable
    /// that changed since the launcher saw it can override them or cause a warning.
    pub fn load() -> (Self, Vec<Problem>) {
        let mut loader = Loader::run(&environment(), standard_files, Vec::new());
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        for name in
            BINDING_VARIABLES.split(' ').filter(|it| is_set(it) && !is_set(&HANDOFF_VARIABLE))
        {
            let message =
                "only Ferry's mpiexec honours it; bind the ranks with this launcher's options";
            loader.warn(Problem {
                origin: Origin::Environment(name.into()),
                message: message.into(),
            });
        }
        (loader.settings, loader.warnings)
    }

    /// Like [`load`](Self::load), with `--mca NAME VALUE` pairs on top. A bad value among those is an error.
    ///
    /// The launcher prints the warnings once, and gives [`handoff`](Self::handoff) to every rank.
    pub fn load_with<S: AsRef<str>>(
        command_line: &[(S, S)],
    ) -> Result<(Self, Vec<Problem>), Problem> {
        let assignments = command_line.iter().map(|(name, text)| Assignment {
            name: name.as_ref().to_owned(),
            text: text.as_ref().to_owned(),
            origin: Origin::CommandLine,
        });
        let loader = Loader::run(&environment(), standard_files, assignments.collect());
        loader.error.map_or(Ok((loader.settings, loader.warnings)), Err)
    }
}

/// The variables that can matter to [`Loader::run`].
fn environment() -> Vec<(String, String)> {
    let wanted = |name: &str| {
        name == HANDOFF_VARIABLE || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let ours = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted));
    let foreign = all()
        .flat_map(|spec| spec.variables)
        .filter_map(|name| Some((name, std::env::var_os(name)?)))
        // Slurm gives this to every job under both names, and Intel's would hide a script's own value of MPICH's.
        .filter(|(name, text)| !(name.starts_with("I_MPI_") && text == "--external-launcher"))
        .map(|(name, text)| (name.into(), text));
    ours.chain(foreign)
        .map(|(name, text)| (name.display().to_string(), text.display().to_string()))
        .collect()
}

fn standard_files() -> Vec<PathBuf> {
    let system = install_prefix().map(|prefix| prefix.join("etc/ferry-mca-params.conf"));
    let user =
        std::env::var_os("HOME").map(|home| USER_FILES.map(|file| Path::new(&home).join(file)));
    system.into_iter().chain(user.into_iter().flatten()).collect()
}

#[derive(Default)]
pub(crate) struct Loader {
    pub settings: Settings,
    pub warnings: Vec<Problem>,
    /// The first fault on the command line.
    pub error: Option<Problem>,
}

impl Loader {
    pub fn run(
        variables: &[(String, String)],
        standard_files: impl FnOnce() -> Vec<PathBuf>,
        command_line: Vec<Assignment>,
    ) -> Self {
        let mut loader = Self::default();
        match variables.iter().find(|(name, _)| name == HANDOFF_VARIABLE) {
            Some((_, handoff)) => loader.settings = Settings::from_handoff(handoff),
            None => standard_files().iter().for_each(|path| loader.read_file(path, None)),
        }
        let inherited_btl =
            variables.iter().any(|(name, _)| name == HANDOFF_VARIABLE).then(|| loader.btl());

        let mut assignments = loader.unseen_assignments(variables);
        assignments.extend(command_line);
        loader.read_named_files(&assignments);
        assignments.into_iter().for_each(|assignment| loader.assign(assignment));

        if loader.btl().excludes("sm") && inherited_btl != Some(loader.btl()) {
            let origin = loader.settings.origin(&select::BTL.spec).clone();
            let message = "btl leaves out shared memory (sm, vader), so traffic within a host takes a slower route";
            loader.warn(Problem { origin, message: message.to_owned() });
        }
        loader
    }

    fn btl(&self) -> crate::Selection {
        self.settings.get(&select::BTL)
    }

    fn unseen_assignments(&mut self, variables: &[(String, String)]) -> Vec<Assignment> {
        let mut ranked = Vec::new();
        for (variable, text) in variables {
            let Some((strength, name)) = parameter_of(variable) else { continue };
            let mut hasher = DefaultHasher::new();
            (variable, text).hash(&mut hasher);
            if !self.settings.variables_seen.contains(&hasher.finish()) {
                self.settings.variables_seen.push(hasher.finish());
                ranked.push((strength, variable, name, text));
            }
        }
        ranked.sort_unstable();
        let assignments = ranked.into_iter().map(|(_, variable, name, text)| Assignment {
            name: name.to_owned(),
            text: text.clone(),
            origin: Origin::Environment(variable.clone()),
        });
        assignments.collect()
    }

    /// Files that the user names rank below the variables and options that name them.
    fn read_named_files(&mut self, assignments: &[Assignment]) {
        let files = &select::FILES.spec;
        let names_files =
            |given: &&Assignment| files.names().any(|name| name.eq_ignore_ascii_case(&given.name));
        if let Some(given) = assignments.iter().rfind(names_files) {
            // A comma separates files, unless it is part of one file's name.
            let whole = Path::new(&given.text).is_file();
            let paths = if whole {
                vec![given.text.as_str()]
            } else {
                crate::value::items(&given.text).collect()
            };
            paths
                .iter()
                .rev()
                .for_each(|path| self.read_file(Path::new(path), Some(&given.origin)));
        }
    }

    fn read_file(&mut self, path: &Path, named_by: Option<&Origin>) {
        match file::read(path) {
            Ok(lines) => lines.into_iter().for_each(|line| match line {
                Ok(assignment) => self.assign(assignment),
                Err(problem) => self.warn(problem),
            }),
            Err(error) => match named_by {
                Some(origin) => self.refuse(Problem {
                    origin: origin.clone(),
                    message: format!("cannot read the parameter file {}: {error}", path.display()),
                }),
                None if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                // A home folder that belongs to someone else is usual in containers.
                None if error.kind() == ErrorKind::PermissionDenied && !path.exists() => {}
                None => self.refuse(Problem {
                    origin: Origin::File { path: path.to_owned(), line: 0 },
                    message: error.to_string(),
                }),
            },
        }
    }

    fn assign(&mut self, Assignment { name, text, origin }: Assignment) {
        match self.settings.apply(&name, &text, origin) {
            Ok(None) => {}
            Ok(Some(warning)) => self.warn(warning),
            Err(problem) => self.refuse(problem),
        }
    }

    fn refuse(&mut self, mut problem: Problem) {
        if problem.origin == Origin::CommandLine {
            self.error.get_or_insert(problem);
        } else {
            problem.message.push_str(" (ignored)");
            self.warn(problem);
        }
    }

    fn warn(&mut self, warning: Problem) {
        if self.warnings.iter().all(|earlier| earlier.message != warning.message) {
            self.warnings.push(warning);
        }
    }
}

/// The strength of an environment variable, and the name of the parameter it sets.
fn parameter_of(variable: &str) -> Option<(usize, &str)> {
    let prefixed = PREFIXES
        .iter()
        .zip(1..)
        .find_map(|(prefix, strength)| Some((strength, variable.strip_prefix(prefix)?)));
    prefixed.or_else(|| {
        all().find(|spec| spec.variables.contains(&variable)).map(|spec| (0, spec.name))
    })
}
