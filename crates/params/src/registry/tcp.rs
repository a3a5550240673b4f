//! The TCP transport.

parameters! {
    "TCP (btl tcp)";
}
