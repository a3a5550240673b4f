//! Which route messages take, and what happens when the network under them misbehaves.

mod doctor;
mod faults;
mod incast;
mod routes;

use ferry_system_tests::{Face, Program};
use std::path::PathBuf;

const INTACT: &[&str] = &["all intact"];

fn traffic() -> PathBuf {
    Program::new("fixtures/traffic.c").build(Face::Standard)
}
