//! The `handheld` command. Its interface is the command line, the manifest and the JSON report, not this crate.

mod build;
mod cli;
mod emulator;
mod engine;
mod examine;
mod fit;
mod host;
mod inspect;
mod manifest;
mod model;
mod plan;
mod report;
mod toolchain;
mod unwind;

pub use cli::main;
