//! Collective operations.

parameters! {
    "Collectives (coll)";
}
