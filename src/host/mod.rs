//! The programs on this machine: finding them, telling one from another, and installing those that are missing.

mod finder;
mod install;
mod mono;
mod packages;
mod qemu;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rayon::prelude::*;

pub use finder::{Finder, Found, Missing};
pub use install::Installer;
pub use mono::Mono;
pub use packages::Remedy;
pub use qemu::Qemu;

use crate::engine::{Digest, Files, Tool, fixed_environment};

/// A program and its arguments.
type Question = (PathBuf, Vec<String>);

/// Remembers what it learns, so it holds until something is installed.
pub struct Host<'a> {
    files: &'a Files,
    project: &'a Path,
    /// Where handheld unpacks tools itself.
    unpacked: &'a Path,
    programs: RefCell<HashMap<String, Option<PathBuf>>>,
    answers: RefCell<HashMap<Question, Option<String>>>,
    identities: RefCell<HashMap<Vec<PathBuf>, Digest>>,
}

impl<'a> Host<'a> {
    pub fn new(files: &'a Files, project: &'a Path, unpacked: &'a Path) -> Self {
        let (programs, answers, identities) = Default::default();
        Self { files, project, unpacked, programs, answers, identities }
    }

    pub fn project(&self) -> &Path {
        self.project
    }

    /// A name on `PATH`, or a path from the project's folder.
    pub fn which(&self, name: &str) -> Option<PathBuf> {
        let look = || std::path::absolute(which::which_in(name, std::env::var_os("PATH"), self.project).ok()?).ok();
        self.programs.borrow_mut().entry(name.into()).or_insert_with(look).clone()
    }

    /// What a program prints for a question such as `--version`, in the environment that actions get.
    pub fn ask(&self, program: &Path, args: &[&str]) -> Option<String> {
        let ask = || {
            let mut command = Command::new(program);
            command.args(args).current_dir(self.project).stdin(Stdio::null()).env_clear();
            let output =
                command.envs(fixed_environment(&own_folder(program))).envs(emscripten_configuration()).output();
            let answer = String::from_utf8_lossy(&output.ok()?.stdout).trim().to_owned();
            (!answer.is_empty()).then_some(answer)
        };
        let question = (program.into(), args.iter().map(|&arg| arg.into()).collect());
        self.answers.borrow_mut().entry(question).or_insert_with(ask).clone()
    }

    /// The first thing like `3.1.6` in what `--version` prints.
    pub fn version(&self, program: &Path) -> Option<String> {
        let answer = self.ask(program, &["--version"])?;
        let is_version = |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
        let words = answer.lines().next()?.split([' ', '-']).map(|word| word.trim_start_matches('v'));
        words.into_iter().find(is_version).map(str::to_owned)
    }

    /// One digest for the contents of these files. One that is absent counts as such.
    pub fn identity(&self, parts: &[PathBuf]) -> Digest {
        let files = self.files;
        let digest = || Digest::of_value(&parts.par_iter().map(|part| files.digest(part)).collect::<Vec<_>>());
        *self.identities.borrow_mut().entry(parts.into()).or_insert_with(digest)
    }

    /// `parts` are the programs and data that decide its results along with it.
    pub fn tool(&self, program: &Path, parts: &[PathBuf]) -> Tool {
        let contents = self.identity(&[&[program.to_owned()], parts].concat());
        // One file can be several tools, told apart by the name that it is called by.
        let identity = Digest::of_value(&(program.file_name(), contents));
        Tool { path: program.into(), identity, search: own_folder(program).into() }
    }
}

fn own_folder(program: &Path) -> Vec<PathBuf> {
    program.parent().map(Path::to_owned).into_iter().collect()
}

/// The variables through which an Emscripten installation finds its parts. `EMCC_CFLAGS` and its like stay out.
pub fn emscripten_configuration() -> impl Iterator<Item = (&'static str, String)> {
    let names = ["EM_CONFIG", "EM_CACHE", "EM_LLVM_ROOT", "EM_BINARYEN_ROOT", "EM_NODE_JS", "EMSDK_PYTHON"];
    names.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
}
