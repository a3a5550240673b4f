//! Datatypes against a naive type map, and operators against plain arithmetic.

mod examples;
mod model;
mod operators;
mod properties;
