//! qemu-user, pinned to one CPU model. Its default model has every instruction, and differs between versions.

use std::path::{Path, PathBuf};

use super::{Finder, Remedy};
use crate::engine::{Command, Tool};
use crate::model::{Arch, Code, Cpu, Finding, Findings, Key, Version};

/// Starts the unpacked program of its own name. The libraries that came with that must not reach the emulated program.
pub(super) const LAUNCHER: &str = r#"#!/bin/sh
root=${0%/*}
unset PWD
exec /lib64/ld-linux-x86-64.so.2 --library-path "$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu" \
    "$root/usr/bin/${0##*/}" "$@"
"#;

/// The system libraries that a native program was linked against, and so must run with.
#[derive(Clone, Debug)]
pub struct Sysroot {
    /// Nothing, for this machine's own.
    pub path: Option<PathBuf>,
    /// Its files, as a part of the emulator that loads them.
    pub libraries: Tool,
}

/// What is asked of a qemu, beyond a model of CPU.
#[derive(Clone, Copy, Default)]
pub struct QemuOptions {
    pub no_neon: bool,
    pub no_d32: bool,
    pub with_plugins: bool,
}

pub struct Qemu {
    tool: Tool,
    pub name: String,
    pub version: Option<Version>,
    pub model: &'static Cpu,
    /// The model with its options.
    cpu: String,
    /// Whether the program has to be given addresses of its own.
    reserves_addresses: bool,
    /// A feature that should be missing, but that this version of qemu cannot take away.
    pub unheld: Option<Key>,
}

impl Qemu {
    /// Takes the first of `wanted` that this qemu has.
    pub fn find(
        finder: &mut Finder,
        arch: Arch,
        wanted: &[&'static Cpu],
        options: QemuOptions,
    ) -> Result<Self, Findings> {
        let QemuOptions { no_neon, no_d32, with_plugins } = options;
        let name = program_name(arch);
        let (mut program, mut parts) = (finder.program(&name)?, Vec::new());
        if with_plugins && !finder.host.ask(&program, &["-h"]).is_some_and(|help| help.contains("-plugin")) {
            program = find_unpacked(finder, &name)?;
            parts.push(program.with_file_name("usr/bin").join(&name));
        }

        let version = finder.host.version(&program).unwrap_or_default();
        let models = finder.host.ask(&program, &["-cpu", "help"]).unwrap_or_default();
        let Some(&cpu) = wanted.iter().find(|cpu| models.split_whitespace().any(|model| model == cpu.model)) else {
            let finding = Finding::error(Code::ToolMissing, format!("{name} {version} has no model for this CPU"));
            let finding = finding.setting(Key::Cpu).fix("install a later qemu, or choose an older `cpu`");
            return Err(finder.lack(&name, finding, Vec::new()));
        };

        // Before 8.1, d16 to d31 are always there. Since then, they go together with NEON or not at all.
        let is_paired = Version::parse(&version) >= Version::parse("8.1");
        let (options, unheld) = if is_paired {
            if no_d32 {
                (",neon=off,vfp-d32=off", None)
            } else if no_neon {
                ("", Some(Key::Neon))
            } else {
                ("", None)
            }
        } else {
            let options = if no_neon { ",neon=off" } else { "" };
            let unheld = if no_d32 { Some(Key::D32) } else { None };
            (options, unheld)
        };

        Ok(Self {
            tool: finder.host.tool(&program, &parts),
            name: format!("{name} {version} ({}{options})", cpu.model),
            cpu: format!("{}{options}", cpu.model),
            version: Version::parse(&version),
            model: cpu,
            // These versions would load it among their own libraries, where `brk` has no room to grow.
            reserves_addresses: arch == Arch::Arm64 && Version::parse(&version) >= Version::parse("8.1"),
            unheld,
        })
    }

    /// For one that changes nothing which the report should name.
    pub fn add_option(&mut self, option: &str) {
        self.cpu += &format!(",{option}");
    }

    /// The start of a command: more options, then a program of that system, may follow.
    pub fn command(&self, system: &Sysroot) -> Command {
        let tool = self.tool.relying_on(&system.libraries);
        // Without `-L`, qemu looks in a folder of its own first.
        let root = system.path.as_deref().unwrap_or(Path::new("/"));
        let command = Command::new(&tool).args(["-cpu", &self.cpu, "-L", &root.to_string_lossy()]);
        if self.reserves_addresses { command.args(["-R", "512G"]) } else { command }
    }
}

pub(super) fn program_name(arch: Arch) -> String {
    format!("qemu-{}", arch.machine())
}

pub(super) fn unpacked_root(tools: &Path) -> PathBuf {
    tools.join("qemu-with-plugins")
}

/// Stands in for a static qemu, such as Debian 13's.
fn find_unpacked(finder: &mut Finder, program: &str) -> Result<PathBuf, Findings> {
    let (name, path) = (format!("{program} with plugins"), unpacked_root(finder.host.unpacked).join(program));
    if !finder.host.files.is_file(&path) {
        let message = format!("this {program} takes no plugins, so it cannot count instructions");
        return Err(finder.lack(&name, Finding::error(Code::ToolMissing, message), vec![Remedy::QemuWithPlugins]));
    }
    finder.have(&name, &path);
    Ok(path)
}
