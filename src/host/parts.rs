//! The files that a program is made of. A driver script, or a thin program over a library, is not the whole tool.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Host;
use crate::engine::{fixed_environment, loader_of};

/// A longer script is a program in its own right, and not a wrapper around another.
const LONGEST_WRAPPER: u64 = 16 << 10;

impl Host<'_> {
    /// These files, and at any depth the libraries, interpreters and wrapped programs of those that are programs.
    pub(super) fn with_dependencies(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        let mut all = files.to_vec();
        let mut seen: HashSet<_> = files.iter().cloned().collect();
        let mut libraries = Vec::new();
        let mut next = 0;
        while let Some(file) = all.get(next).cloned() {
            next += 1;
            if !self.is_program(&file) {
                continue;
            }
            for library in self.libraries(&file) {
                if seen.insert(library.clone()) {
                    libraries.push(library);
                }
            }
            for program in self.programs_run_by(&file) {
                if seen.insert(program.clone()) {
                    all.push(program);
                }
            }
        }
        [all, libraries].concat()
    }

    fn is_program(&self, path: &Path) -> bool {
        self.files.stat(path).is_ok_and(|found| found.is_executable())
    }

    /// As the program's own loader would find them.
    fn libraries(&self, program: &Path) -> Vec<PathBuf> {
        let program = self.project().join(program);
        let Some(loader) = loader_of(&program) else { return Vec::new() };
        // The loader's answer depends on its cache, so the build has to notice when that changes.
        let _ = self.files.stat("/etc/ld.so.cache");

        let Ok(program) = program.canonicalize() else { return Vec::new() };
        let listed = self.ask(&loader, &["--list", &program.to_string_lossy()]).unwrap_or_default();
        listed.lines().filter_map(library_in).collect()
    }

    /// A script's interpreter, and the programs that it names by an absolute path.
    fn programs_run_by(&self, script: &Path) -> Vec<PathBuf> {
        let mut start = Vec::new();
        let Ok(file) = fs::File::open(self.project().join(script)) else { return Vec::new() };
        if file.take(LONGEST_WRAPPER).read_to_end(&mut start).is_err() {
            return Vec::new();
        }
        let Some(text) = start.strip_prefix(b"#!").map(String::from_utf8_lossy) else { return Vec::new() };

        let first_line = text.lines().next().unwrap_or_default();
        let considered = if (start.len() as u64) < LONGEST_WRAPPER { &*text } else { first_line };
        let words = considered.split(|c: char| c.is_whitespace() || "\"'`=;|&<>()".contains(c));
        let mut programs: Vec<_> = words.filter(|word| word.starts_with('/')).map(PathBuf::from).collect();

        let mut interpreter = first_line.split_whitespace();
        if interpreter.next().is_some_and(|path| path.ends_with("/env")) {
            let [(_, path), ..] = fixed_environment(&super::own_folder(script));
            let name = interpreter.find(|word| !word.starts_with('-') && !word.contains('='));
            programs.extend(name.and_then(|name| self.find_in(name, &path)));
        }
        // Other paths are what it reads and writes, and some of those change with every run.
        programs.retain(|path| which::which(path).is_ok());
        programs
    }
}

/// Takes the path from a line such as `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn library_in(line: &str) -> Option<PathBuf> {
    let (_name, rest) = line.split_once(" => ")?;
    let (path, _address) = rest.rsplit_once(" (")?;
    Some(path.into())
}
