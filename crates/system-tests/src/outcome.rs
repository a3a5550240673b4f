//! What a finished job did, and assertions on it.

use std::path::PathBuf;
use std::process::ExitStatus;

use tempfile::TempDir;

/// How much of the end of each stream a failure shows.
const SHOWN_BYTES: usize = 4000;

/// A finished job. Its working folder lasts as long as this does.
pub struct Outcome {
    /// How the command ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    pub(crate) line: String,
    pub(crate) scratch: TempDir,
}

impl Outcome {
    /// Asserts an exit status of 0.
    #[track_caller]
    pub fn expect_success(self) -> Self {
        self.expect_status(0)
    }

    /// Asserts any exit status but 0.
    #[track_caller]
    pub fn expect_failure(self) -> Self {
        self.check(
            self.status.code().is_some_and(|code| code != 0),
            "should have exited with a failure",
        );
        self
    }

    /// Asserts this exit status.
    #[track_caller]
    pub fn expect_status(self, code: i32) -> Self {
        self.check(self.status.code() == Some(code), &format!("should have exited with {code}"));
        self
    }

    /// Asserts that the standard output holds every one of `parts`.
    #[track_caller]
    pub fn expect_stdout(self, parts: &[&str]) -> Self {
        self.check(
            parts.iter().all(|part| self.stdout.contains(part)),
            &format!("should have printed {parts:?}"),
        );
        self
    }

    /// Asserts that the standard error holds every one of `parts`.
    #[track_caller]
    pub fn expect_stderr(self, parts: &[&str]) -> Self {
        self.check(
            parts.iter().all(|part| self.stderr.contains(part)),
            &format!("should have reported {parts:?}"),
        );
        self
    }

    /// Asserts that nothing was written to standard error.
    #[track_caller]
    pub fn expect_no_stderr(self) -> Self {
        self.check(self.stderr.is_empty(), "should have reported nothing");
        self
    }

    /// Asserts that no deadlock, proven or likely, no stall and no stuck transport was reported.
    #[track_caller]
    pub fn expect_no_hang_report(self) -> Self {
        let is_clean = ["deadlock: ", "likely stall: ", "no progress: "]
            .iter()
            .all(|it| !self.stderr.contains(it));
        self.check(is_clean, "should not have been reported as hung");
        self
    }

    /// Fails, saying that the job `what`, unless `holds`.
    #[track_caller]
    pub fn check(&self, holds: bool, what: &str) {
        if !holds {
            fail(&self.line, &format!("{what} ({})", self.status), &self.stdout, &self.stderr);
        }
    }

    /// The working folder.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    /// A file that the job wrote in its working folder.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        let content = std::fs::read_to_string(self.folder().join(name));
        self.check(content.is_ok(), &format!("should have written {name}"));
        content.unwrap()
    }
}

#[track_caller]
pub(crate) fn fail(line: &str, what: &str, stdout: &str, stderr: &str) -> ! {
    let tail = |text: &str| {
        text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..].to_owned()
    };
    panic!("the job {what}\n$ {line}\n--- stdout\n{}--- stderr\n{}", tail(stdout), tail(stderr))
}
