//! What a rank has found wrong with the program, on its way to the user.

use serde::{Deserialize, Serialize};

use crate::Job;
use crate::protocol::Observation;

/// A fault of the program that does not stop it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// What is wrong, and where in the program. Findings with the same title are shown as one.
    pub title: String,
    /// The particulars of this occurrence.
    pub detail: String,
    /// An error fails the job once it has ended; anything else is a warning.
    pub is_error: bool,
}

impl Job {
    /// Tells the user of `finding`, unless this rank has reported its title before.
    pub fn report(&mut self, finding: Finding) {
        if self.warned.insert(finding.title.clone())
            && !self.tell_user(Observation::Finding(finding.clone()), &finding.title)
        {
            self.warn_once(&format!("rank {}: {}: {}", self.rank(), finding.title, finding.detail));
        }
    }
}
