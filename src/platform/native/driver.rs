//! gcc or clang for one triple.

use std::path::{Path, PathBuf};

use super::{Os, System, float_abi};
use crate::engine::Command;
use crate::host::{Finder, Remedy, ndk};
use crate::model::{Code, Finding, Findings, Named};

impl System<'_> {
    /// GNU's tools serve one triple each, so `gcc-12` stands for `aarch64-linux-gnu-gcc-12` and its like.
    pub fn cross_name(self, finder: &Finder, name: &str) -> String {
        let is_gnu = ["gcc", "g++", "ar"].contains(&name.split('-').next().unwrap_or_default());
        let is_own = self.is_emulated() && self.arch.is_host() && finder.host.which(name).is_some();
        if is_gnu && !is_own { format!("{}-{name}", self.triple()) } else { name.into() }
    }

    /// An NDK has a clang for each triple, and only that one finds Android's libraries.
    pub fn usual_compiler(self, finder: &Finder) -> String {
        let Os::Other(triple) = self.os else { return "gcc".into() };
        let mut names = vec![format!("{triple}-clang"), format!("{triple}-gcc")];
        if triple.contains("android") {
            names.extend(ndk::programs(&names[0]));
        } else {
            names.push("clang".into());
        }
        names.into_iter().find(|name| finder.host.which(name).is_some()).unwrap_or(format!("{triple}-clang"))
    }

    pub fn usual_archiver(self, finder: &Finder, cc: Option<&Driver>) -> String {
        let gnu = self.cross_name(finder, "ar");
        if self.is_emulated() {
            return gnu;
        }

        let mut names = vec![gnu];
        if let Some(cc) = cc {
            names.push(cc.program.with_file_name("llvm-ar").to_string_lossy().into_owned());
        }
        names.into_iter().find(|name| finder.host.which(name).is_some()).unwrap_or("ar".into())
    }
}

pub struct Driver<'a> {
    pub program: PathBuf,
    system: System<'a>,
    pub is_clang: bool,
}

impl<'a> Driver<'a> {
    pub fn find(finder: &mut Finder, role: &str, name: &str, system: System<'a>) -> Result<Self, Findings> {
        let program = finder.for_role(role, &system.cross_name(finder, name))?;
        let is_clang = finder.host.ask(&program, &["--version"]).is_some_and(|answer| answer.contains("clang"));
        let driver = Self { program, system, is_clang };

        let arch = system.arch;
        let machine = driver.ask(finder, "-dumpmachine");
        if machine.as_ref().is_some_and(|machine| arch.is_that_of(machine)) {
            return Ok(driver);
        }

        let message = match machine {
            Some(machine) => format!("`{name}` builds for {machine}, not for {}", arch.name()),
            None => format!("`{name}` does not answer `-dumpmachine` as gcc and clang do"),
        };
        let place = finder.choice(role).map(|choice| choice.place.clone());
        let finding = Finding::error(Code::ToolMissing, message).at(place.as_ref());
        Err(finder.lack(name, finding.fix(r#"choose "gcc" or "clang", which serve every architecture"#), Vec::new()))
    }

    fn target(&self) -> Option<String> {
        if self.is_clang { Some(format!("--target={}", self.system.triple())) } else { None }
    }

    fn ask(&self, finder: &Finder, question: &str) -> Option<String> {
        match self.target() {
            Some(target) => finder.host.ask(&self.program, &[&target, question]),
            None => finder.host.ask(&self.program, &[question]),
        }
    }

    /// A compiler can be installed without the files that `witness` stands for. clang takes them from gcc's packages.
    pub fn library(
        &self,
        finder: &mut Finder,
        name: &str,
        witness: &str,
        package_of: &str,
    ) -> Result<PathBuf, Findings> {
        let find =
            |name: &str| self.ask(finder, &format!("-print-file-name={name}")).filter(|path| path.starts_with('/'));
        let has_witness = find(witness).is_some();
        if let Some(path) = find(name)
            && has_witness
            && let Ok(library) = Path::new(&path).canonicalize()
        {
            return Ok(library);
        }

        let name = format!("{name} for {}", self.system.arch.name());
        let finding = Finding::error(Code::ToolMissing, format!("{} cannot find {name}", self.program.display()));
        Err(finder.lack(&name, finding, Remedy::for_program(&format!("{}-{package_of}", self.system.triple()))))
    }

    /// The start of a command line that makes code for the plainest CPU of the architecture.
    pub fn command(&self, finder: &Finder, compiler_proper: &str) -> Command {
        let part = |name: &&str| finder.host.which(&self.ask(finder, &format!("-print-prog-name={name}"))?);
        let mut parts: Vec<_> = [compiler_proper, "as", "ld", "collect2", "lto1"].iter().filter_map(part).collect();
        // An NDK's is a script that starts the clang beside it.
        if self.is_clang && !self.system.is_emulated() {
            parts.push(self.program.with_file_name("clang"));
        }

        let mut command = Command::new(&finder.host.tool(&self.program, &parts)).args(self.target());
        if self.system.os == Os::SoftFloatLinux {
            command = command.args(float_abi::FLAGS);
        }
        if self.is_clang { command.arg("-Wno-unused-command-line-argument") } else { command }
    }
}
