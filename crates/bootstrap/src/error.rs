use std::io;

/// Why a rank could not join its job or talk to its launcher.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    /// The launcher refused a request or answered nonsense.
    #[error("{0}")]
    Launcher(String),
    /// The environment shows a parallel launch that offers no way to find the other ranks.
    #[error(
        "this process is one of several started together ({evidence}), but by a launcher that Ferry MPI cannot \
         talk to; use Ferry's mpiexec, or srun with --mpi=pmix or --mpi=pmi2"
    )]
    UnknownLauncher { evidence: String },
}

/// The result of every call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Says what a failed system call was for.
pub(crate) trait Context<T> {
    fn to(self, action: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn to(self, action: &'static str) -> Result<T> {
        self.map_err(|cause| Error::System { action, cause: cause.into() })
    }
}
