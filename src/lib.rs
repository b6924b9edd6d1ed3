//! The `handheld` command. Its interface is the command line, the manifest and the JSON report, not this crate.
//!
//! docs/reference/architecture.md describes the layers. Each of these modules uses only those that come after it there.

#[cfg(not(target_os = "linux"))]
compile_error!("handheld runs only on Linux. On a Mac or Windows, use its dev container: see docs/install.md");

mod binary;
mod build;
mod cli;
mod engine;
mod host;
mod manifest;
mod model;
mod platform;
#[path = "../plugins/mod.rs"]
mod plugins;
mod report;
mod task;

pub use cli::main;
