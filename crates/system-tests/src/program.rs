//! Builds the programs, each only once for given sources and flags.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::{Job, build_folder, header, prefix};

const FLAGS: [&str; 5] = [
    "-O1",
    // So that an answer which a call never gave is wrong every time.
    "-ftrivial-auto-var-init=pattern",
    "-pthread",
    "-Werror=implicit-function-declaration",
    "-Werror=incompatible-pointer-types",
];

/// The MPI that a program is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    /// The standard ABI, through Ferry's `mpicc`.
    Standard,
    /// Debian's MPICH.
    Mpich,
    /// Debian's Open MPI.
    OpenMpi,
}

impl Face {
    /// Every face.
    pub const ALL: [Self; 3] = [Self::Standard, Self::Mpich, Self::OpenMpi];

    fn wrapper(self, language: &str) -> PathBuf {
        match self {
            Self::Standard => prefix().join(format!("bin/mpi{language}")),
            Self::Mpich => format!("mpi{language}.mpich").into(),
            Self::OpenMpi => format!("mpi{language}.openmpi").into(),
        }
    }
}

/// A C, C++ or Fortran source under `tests/programs/`.
pub struct Program {
    path: PathBuf,
    source: String,
    flags: Vec<String>,
}

impl Program {
    /// The program at `path`, which is absolute or starts from `tests/programs/`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = programs().join(path);
        let source =
            fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Self { path, source, flags: Vec::new() }
    }

    /// Adds flags for the compiler, after the source.
    pub fn flags<S: Into<String>>(mut self, flags: impl IntoIterator<Item = S>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// The words of a line in the opening comment.
    pub fn header(&self, name: &str) -> impl Iterator<Item = &str> {
        header::field(&self.source, name).unwrap_or_default().split_whitespace()
    }

    /// Returns the binary. It refuses to start on any library but Ferry, so no system MPI can pass for us.
    pub fn build(&self, face: Face) -> PathBuf {
        let wrapper = face.wrapper(match self.path.extension().and_then(|end| end.to_str()) {
            Some("cc") => "cxx",
            Some("f" | "f90") => "fort",
            _ => "cc",
        });
        let folder = build_folder().join(format!("test-programs/{:016x}", self.digest(&wrapper)));
        let binary = folder.join(self.path.file_stem().unwrap());
        fs::create_dir_all(&folder).unwrap();
        let lock = fs::File::create(folder.join(".lock")).unwrap();
        lock.lock().unwrap();
        if !binary.exists() {
            let partial = folder.join(".partial");
            let compiler = Job::new(wrapper).args(FLAGS).arg("-I").arg(programs());
            let sources = compiler.arg(&self.path).arg(programs().join("only_on_ferry.c"));
            sources
                .args(self.companions())
                .args(self.header("cflags"))
                .args(&self.flags)
                .args(["-lm", "-o"])
                .arg(&partial)
                .run()
                .expect_success();
            fs::rename(partial, &binary).unwrap();
        }
        binary
    }

    /// The other sources that the header names.
    fn companions(&self) -> impl Iterator<Item = PathBuf> {
        self.header("with").map(|path| programs().join(path))
    }

    fn digest(&self, wrapper: &Path) -> u64 {
        let neighbours =
            fs::read_dir(self.path.with_file_name("")).unwrap().map(|entry| entry.unwrap().path());
        let mut inputs: Vec<_> =
            neighbours.filter(|path| path.extension().is_some_and(|end| end == "h")).collect();
        inputs.sort();
        inputs.extend([
            programs().join("check.h"),
            programs().join("only_on_ferry.c"),
            prefix().join("include/mpi.h"),
        ]);
        inputs.extend(self.companions());
        if wrapper.ends_with("mpifort") {
            inputs.extend(
                ["mpif.h", "mpi.mod", "mpi_f08.mod"]
                    .map(|name| prefix().join("include").join(name)),
            );
        }
        let contents: Vec<_> = inputs.iter().map(|path| fs::read(path).unwrap()).collect();
        let mut hasher = DefaultHasher::new();
        (wrapper, FLAGS, &self.flags, &self.source, contents).hash(&mut hasher);
        hasher.finish()
    }
}

fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs")
}
