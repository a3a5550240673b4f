//! Starting a job.

parameters! {
    "Launching";
}
