//! Names the function that holds an illegal instruction. qemu gives its address only in a log that slows every system
//! call, so the program runs once more, with the log, after it has failed.

use std::sync::Arc;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};
use regex::Regex;
use serde::Serialize;
use signal_hook::consts::SIGILL;

use crate::binary::Inspector;
use crate::binary::elf::Functions;
use crate::engine::{Accept, Action, ActionId, Arg, Ending, FilePath, Graph, Outcome};
use crate::model::{Code, Finding, Key};
use crate::platform::{Inspection, Product};

const LOG: &str = "_qemu.log";

pub fn finding(culprit: &str) -> Finding {
    Finding::error(Code::IllegalInstruction, format!("{culprit} used an instruction that this CPU lacks, or a trap"))
        .setting(Key::Cpu)
        .fix("give this device other sources in an `on` block, or test for the feature at run time")
}

struct SameEnding;

impl Accept for SameEnding {
    fn accepts(&self, outcome: &Outcome) -> bool {
        outcome.ending == Ending::Signal(SIGILL)
    }
}

pub fn plan(product: &Product, run: &Action, graph: &mut Graph) -> Option<ActionId> {
    let mut command = run.command()?;
    command.args.splice(..0, ["-d".into(), "strace,page".into(), "-D".into(), Arg::in_scratch(LOG)]);
    command.gather = None;
    let traced = Action::new(format!("trace the {}", run.label), run.inputs.clone(), &[LOG], command.into());
    let traced = graph.add(Action { offered: run.offered.clone(), ..traced });
    graph.require(traced, Arc::new(SameEnding));
    let files = [graph.outputs(traced), product.files().cloned().collect()].concat();
    Some(graph.add(Inspection::new("the trace", Culprit).action("find the illegal instruction".into(), files)))
}

/// Reads the log, then the program, then its shared libraries.
#[derive(Serialize)]
struct Culprit;

impl Inspector for Culprit {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let [(_, log), (_, program), ..] = files else { return Ok(Vec::new()) };
        let log = String::from_utf8_lossy(log);
        let last = |pattern: &str| hex(Regex::new(pattern).ok()?.captures_iter(&log).last()?.get(1)?.as_str());
        let Some(address) = last(r"--- SIGILL .*si_addr ?= ?0x(\w+)") else { return Ok(Vec::new()) };

        let function = match library_at(&log, address) {
            Some((path, offset)) => match files.iter().find(|(name, _)| path.ends_with(&format!("/{name}"))) {
                Some((_, library)) => function_at_offset(&object::File::parse(&**library)?, offset),
                None => return Ok(vec![finding(path)]),
            },
            None => {
                let program = object::File::parse(&**program)?;
                let loaded_at = last(r"(?m)^start_code +0x(\w+)");
                loaded_at.and_then(|start| function_in_program(&program, address.checked_sub(start)?))
            }
        };
        Ok(function.map(|name| finding(&format!("`{name}`")).symbol(name)).into_iter().collect())
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

fn code_segment<'a>(file: &'a object::File) -> Option<object::Segment<'a, 'a>> {
    let code = file.sections().find(|section| section.kind() == SectionKind::Text)?.address();
    file.segments().find(|segment| (segment.address()..segment.address() + segment.size()).contains(&code))
}

/// `offset` counts from the start of the program's code segment.
fn function_in_program(program: &object::File, offset: u64) -> Option<String> {
    let address = code_segment(program)?.address().checked_add(offset)?;
    Functions::of(program).at(address)
}

fn function_at_offset(file: &object::File, offset: u64) -> Option<String> {
    let segment = code_segment(file)?;
    Functions::of(file).at((segment.address() + offset).checked_sub(segment.file_range().0)?)
}

/// The file whose code the loader mapped over `address`, and the offset of that address in it.
fn library_at(log: &str, address: u64) -> Option<(&str, u64)> {
    let call = concat!(
        r#"openat\([^,]*,"(?<path>[^"]*)"|"#,
        r"mmap(?<in_pages>2)?\([^,]*,(?<length>\d+),PROT_EXEC[^,]*,[^,]*,\d+,(?<offset>\w+)\)",
        r"(?s:.*?) = (?<start>0x\w+)",
    );

    let mut opened = "";
    let mut found = None;
    for call in Regex::new(call).ok()?.captures_iter(log) {
        if let Some(path) = call.name("path") {
            opened = path.as_str();
            continue;
        }
        let length: u64 = call["length"].parse().ok()?;
        let unit = if call.name("in_pages").is_some() { 4096 } else { 1 };
        let offset = hex(&call["offset"])? * unit;
        if let Some(within) = address.checked_sub(hex(&call["start"])?)
            && within < length
        {
            found = Some((opened, offset + within));
        }
    }
    found
}
