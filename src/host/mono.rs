//! The Mono runtime for one architecture. It is the AOT compiler too.

use std::path::{Path, PathBuf};

use super::{Finder, Qemu, Remedy, Sysroot};
use crate::engine::{Command, FilePath, Tool};
use crate::model::{Arch, Code, Finding, Findings, Named};

pub struct Mono {
    pub version: String,
    /// This machine's class library, which serves every architecture.
    pub framework: FilePath,
    /// This machine's runtime, which runs the C# compiler.
    pub on_host: Tool,
    program: PathBuf,
    system: Sysroot,
}

impl Mono {
    pub fn find(finder: &mut Finder, arch: Arch) -> Result<Self, Findings> {
        finder.turn_to("mono");
        let link = finder.chosen("mono", "mono")?;
        let version = finder.version(&link)?;
        let on_host = link.canonicalize().unwrap_or(link);
        let prefix = on_host.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned();

        let (program, root) = if arch.is_host() {
            (on_host.clone(), None)
        } else {
            let name = format!("Mono for {}", arch.name());
            let root = unpacked_root(finder.host.unpacked, arch, &version);
            let program = root.join("usr/bin/mono-sgen");
            if !finder.host.files.is_file(&program) {
                let finding = Finding::error(Code::ToolMissing, format!("{name} has not been unpacked"));
                return Err(finder.lack(&name, finding, vec![Remedy::MonoRuntime(arch, version)]));
            }
            finder.have(&name, &program);
            (program, Some(root))
        };

        let system_root = root.as_deref().unwrap_or(Path::new("/"));
        let parts = [
            program.with_file_name("../lib/libmono-native.so"),
            system_root.join("etc/mono/config"),
            system_root.join(format!("lib/{}/libc.so.6", arch.triple())),
        ];
        let system = Sysroot { libraries: finder.host.tool(&program, &parts), path: root };
        let framework = FilePath::new(&prefix.join("lib/mono/4.5").to_string_lossy());
        Ok(Self { version, framework, on_host: finder.host.tool(&on_host, &[]), program, system })
    }

    /// The start of a command line for the runtime, which must be this machine's.
    pub fn directly(&self) -> Command {
        Command::new(&self.on_host)
    }

    /// The same for any architecture. `options` are qemu's.
    pub fn under(&self, qemu: &Qemu, options: impl IntoIterator<Item = String>) -> Command {
        let command = qemu.command(&self.system).args(options).arg(self.program.to_string_lossy());
        match &self.system.path {
            // A runtime that has been moved would look in `usr/etc`, and then be unable to open files.
            Some(root) => command.env("MONO_CFG_DIR", root.join("etc").to_string_lossy()),
            None => command,
        }
    }
}

/// A runtime takes only the class library of its own version, so each version has a folder.
pub(super) fn unpacked_root(tools: &Path, arch: Arch, version: &str) -> PathBuf {
    tools.join(format!("mono-{version}-{}", arch.name()))
}
