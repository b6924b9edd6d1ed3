//! End-to-end tests: the real binary, real compilers and real emulators, in temporary folders.

mod annotate;
mod aot;
mod cache;
mod commands;
mod emulators;
mod explain;
mod faults;
mod fit;
mod inspect;
mod leaks;
mod limits;
mod lua;
mod manifest;
mod mono;
mod native;
mod project;
mod random_builds;
mod readme;
mod rebuild;
mod scheduling;
mod steps;
mod third_party;
mod tools;
mod unwind;
mod verdicts;
mod wasm;
