//! Counts a program's instructions with a plugin for qemu, which is compiled for this machine.

use super::c_compiler;
use crate::binary::elf::source_name;
use crate::engine::{Action, Command, File, Graph, Outcome};
use crate::host::{Finder, Qemu};
use crate::model::{Arch, Code, Finding, Findings, Instructions, Named, Version};

pub const PLUGIN: &str = "_counter.so";
/// The plugin's part of the report lies between these.
const START: &[u8] = b"\nhandheld counts\n";
const END: &[u8] = b"\nend\n";

/// The command that compiles the plugin for this qemu.
pub fn find(qemu: &Qemu, finder: &mut Finder) -> Result<Command, Findings> {
    let Some(host) = Arch::all().find(|arch| arch.is_host()) else {
        return Err(Finding::error(Code::ToolMissing, "instructions cannot be counted on this machine's CPU").into());
    };
    let has_scoreboards = qemu.version >= Version::parse("9");
    let cc = c_compiler(host, finder)?.args(["-O2", "-shared", "-fPIC", "counter.c", "-o", PLUGIN]);
    Ok(if has_scoreboards { cc.arg("-DHAS_SCOREBOARDS") } else { cc })
}

pub fn compile(command: &Command, graph: &mut Graph) -> File {
    let source = File::embedded("counter.c", include_str!("counter.c"));
    graph.produce(Action::new(
        "compile the counter of instructions".into(),
        vec![source],
        &[PLUGIN],
        command.clone().into(),
    ))
}

/// Splits an outcome into what it would be without the plugin, and the counts. Nothing, if it has none.
pub fn split(outcome: &Outcome) -> Option<(Outcome, Instructions)> {
    let report = outcome.report.as_deref()?.strip_suffix(END)?;
    let start = report.windows(START.len()).rposition(|window| window == START)?;
    let text = String::from_utf8_lossy(&report[start + START.len()..]);
    let function = |line: &str| {
        let (count, name) = line.split_once(' ')?;
        Some((if name.starts_with('[') { name.into() } else { source_name(name) }, count.parse().ok()?))
    };
    let counted = Instructions::new(text.lines().map(function).collect::<Option<Vec<_>>>()?, Vec::new());
    Some((Outcome { report: Some(report[..start].into()), ..outcome.clone() }, counted))
}
