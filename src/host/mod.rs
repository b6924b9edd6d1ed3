//! The programs on this machine: finding them, telling one from another, and installing those that are missing.

mod conda;
mod dotnet;
mod emscripten;
mod finder;
mod install;
mod java;
mod mono;
pub mod ndk;
mod packages;
mod parts;
mod qemu;
mod rust;
mod unpack;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rayon::prelude::*;

pub use dotnet::{Dotnet, NUGET_VARIABLES};
pub use emscripten::emscripten_configuration;
pub use finder::{Finder, Found, Missing, Program};
pub use install::Installer;
pub use java::Java;
pub use mono::Mono;
pub use packages::Remedy;
pub use qemu::{Qemu, QemuOptions, Sysroot};
pub use rust::{CARGO_VARIABLES, Rust};

use crate::engine::{Digest, Files, Tool, fixed_environment};

/// A program may take this long over an answer such as its version.
const ANSWER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

/// A program and its arguments.
type Question = (PathBuf, Vec<String>);

/// Remembers what it learns, so it holds until something is installed.
pub struct Host<'a> {
    pub files: &'a Files,
    /// Where handheld unpacks tools itself.
    unpacked: &'a Path,
    programs: RefCell<HashMap<String, Option<PathBuf>>>,
    answers: RefCell<HashMap<Question, Option<String>>>,
    tools: RefCell<HashMap<Vec<PathBuf>, Tool>>,
    installations: RefCell<HashMap<PathBuf, Tool>>,
    workspaces: RefCell<HashMap<(PathBuf, String), rust::Workspace>>,
}

/// Everything in the environment that decides which tools are found.
pub fn environment() -> Vec<(&'static str, String)> {
    let path = std::env::var_os("PATH").map(|path| ("PATH", path.to_string_lossy().into_owned()));
    path.into_iter()
        .chain(emscripten_configuration())
        .chain(emscripten::configuration())
        .chain(rust::configuration())
        .chain(ndk::configuration())
        .chain(dotnet::configuration())
        .collect()
}

impl<'a> Host<'a> {
    pub fn new(files: &'a Files, unpacked: &'a Path) -> Self {
        Self {
            files,
            unpacked,
            programs: RefCell::default(),
            answers: RefCell::default(),
            tools: RefCell::default(),
            installations: RefCell::default(),
            workspaces: RefCell::default(),
        }
    }

    pub fn project(&self) -> &Path {
        self.files.root()
    }

    /// A name on `PATH`, or a path from the project's folder.
    pub fn which(&self, name: &str) -> Option<PathBuf> {
        let look = || self.find_in(name, &std::env::var_os("PATH").unwrap_or_default());
        self.programs.borrow_mut().entry(name.into()).or_insert_with(look).clone()
    }

    /// Folder by folder, so that the build knows each place where the program was not.
    fn find_in(&self, name: &str, path: &OsStr) -> Option<PathBuf> {
        let folders: Vec<_> =
            if name.contains('/') { vec![PathBuf::new()] } else { std::env::split_paths(path).collect() };
        for folder in folders {
            let candidate = self.project().join(folder).join(name);
            if self.files.is_file(&candidate) && which::which(&candidate).is_ok() {
                return Some(candidate.components().collect());
            }
        }
        None
    }

    /// What a program prints for a question such as `--version`, in the environment that actions get.
    pub fn ask(&self, program: &Path, args: &[&str]) -> Option<String> {
        self.ask_ahead(&[(program, args)]);
        self.answers.borrow()[&question(program, args)].clone()
    }

    /// Asks several questions at once, for `ask` to answer.
    fn ask_ahead(&self, questions: &[(&Path, &[&str])]) {
        let (files, mut answers) = (self.files, self.answers.borrow_mut());
        std::thread::scope(|threads| {
            let mut running = Vec::new();
            for &(program, args) in questions {
                let question = question(program, args);
                if !answers.contains_key(&question) {
                    let mut command = self.command(program);
                    command.args(args).envs(emscripten_configuration());
                    running.push((question, threads.spawn(move || files.ask(&mut command, &[], ANSWER_TIMEOUT))));
                }
            }

            for (question, thread) in running {
                let answer = match thread.join() {
                    Ok(Ok(outcome)) if !outcome.stdout.trim().is_empty() => Some(outcome.stdout.trim().to_owned()),
                    _ => None,
                };
                answers.insert(question, answer);
            }
        });
    }

    /// A command in the environment that actions get, for the caller to run while it plans.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.project()).env_clear().envs(fixed_environment(&own_folder(program)));
        command.stdin(Stdio::null());
        command
    }

    /// The first thing like `3.1.6` in what `--version` prints.
    pub fn version(&self, program: &Path) -> Option<String> {
        let answer = self.ask(program, &["--version"])?;
        let is_version = |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
        let mut words = answer.lines().next()?.split([' ', '-']).map(|word| word.trim_start_matches('v'));
        words.find(is_version).map(str::to_owned)
    }

    /// `parts` are the programs and data that decide its results along with it. One that is absent counts as such.
    pub fn tool(&self, program: &Path, parts: &[PathBuf]) -> Tool {
        let named = [&[program.to_owned()], parts].concat();
        if let Some(known) = self.tools.borrow().get(&named) {
            return known.clone();
        }

        let files = self.files;
        let parts = self.with_dependencies(&named);
        let tool = Tool {
            name: program.file_name().unwrap_or_default().to_string_lossy().into(),
            identity: Digest::of_value(&parts.par_iter().map(|part| files.digest(part)).collect::<Vec<_>>()),
            path: Arc::new(program.into()),
            parts: parts.into(),
            search: own_folder(program).into(),
        };
        self.tools.borrow_mut().entry(named).or_insert(tool).clone()
    }
}

fn question(program: &Path, args: &[&str]) -> Question {
    (program.into(), args.iter().map(|&arg| arg.into()).collect())
}

fn own_folder(program: &Path) -> Vec<PathBuf> {
    match program.parent() {
        Some(folder) if folder.is_absolute() => vec![folder.to_owned()],
        _ => Vec::new(),
    }
}
