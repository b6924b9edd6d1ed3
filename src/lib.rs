//! The `handheld` command. Its interface is the command line, the manifest and the JSON report, not this crate.

mod build;
mod checks;
mod ci;
mod cli;
mod emulator;
mod engine;
mod examine;
mod fit;
mod host;
mod init;
mod inspect;
mod manifest;
mod model;
mod plan;
#[path = "../plugins/mod.rs"]
mod plugins;
mod profile;
mod report;
mod toolchain;
mod unwind;

pub use cli::main;
