//! End-to-end tests: the real binary, real compilers and real emulators, in temporary folders.

mod commands;
mod manifest;
mod mono;
mod native;
mod project;
mod readme;
mod rebuild;
mod third_party;
mod tools;
mod unwind;
mod verdicts;
mod wasm;
