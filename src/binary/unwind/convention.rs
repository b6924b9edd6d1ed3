//! Finds the public functions that return with a register changed which their callers expect back.

use anyhow::Result;
use serde::Serialize;

use super::frame::State;
use super::paths::Visit;
use super::proof::{self, Proofs};
use super::value::Value;
use crate::binary::Inspector;
use crate::binary::arm::{Isa, Register};
use crate::binary::code::{Function, Linkage, MachineCode};
use crate::engine::FilePath;
use crate::model::{Code, Finding, listing};

/// For the objects of a build that asks for no tables. With tables, their audit does this too.
#[derive(Serialize)]
pub struct KeptRegisters;

impl Inspector for KeptRegisters {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        crate::binary::each(files, |source, bytes| {
            let file = object::File::parse(bytes)?;
            let code = MachineCode::of(&file);
            let mut findings = Vec::new();
            for functions in code.groups() {
                if let Some((isa, instructions)) = Isa::of(&file).zip(code.instructions(functions[0].start.0)?) {
                    let proofs = proof::prove(isa, functions, &instructions, &|_| false);
                    findings.extend(functions.iter().filter_map(|function| violation(source, function, &proofs)));
                }
            }
            Ok(findings)
        })
    }
}

pub fn violation(file: &str, function: &Function, proofs: &Proofs) -> Option<Finding> {
    let (isa, instructions) = (proofs.section.isa, proofs.section.instructions);
    let entry = proofs.section.index_of(function.start.1)?;
    if function.linkage == Linkage::Local {
        return None;
    }
    let paths = &proofs.activations.get(&entry)?.paths;

    // With another stack pointer, it is the frame that has not been understood.
    let returns = paths.exits().filter(|exit| exit.target == Value::Entry(isa.lr()) && exit.state.depth() == Some(0));
    let exit = returns.filter(|exit| exit.state.changed().next().is_some()).min_by_key(|exit| exit.index)?;
    if !paths.faults.is_empty() {
        return None;
    }

    // Code that reads a register before it changes it may have put it somewhere that is not followed.
    let may_be_saved = |register: &Register| {
        paths.states.iter().any(|(visit, state)| {
            let instruction = &instructions[visit.index];
            let writes_it = instruction.effects.iter().any(|effect| effect.target() == Some(*register));
            state.get(*register) == Value::Entry(*register) && !writes_it && instruction.mentions(isa, *register)
        })
    };
    let (doubtful, certain): (Vec<_>, Vec<_>) = exit.state.changed().partition(may_be_saved);
    let registers = if certain.is_empty() { &doubtful } else { &certain };
    let names = listing(registers.iter().map(|&register| isa.name(register)));

    let changes = |register: Register| {
        let loses_it = |(visit, state): (&Visit, &State)| {
            let after = paths.calls.get(visit).or(paths.last_calls.get(visit)).cloned();
            let after = after.unwrap_or_else(|| state.after(&instructions[visit.index].effects));
            let has_lost =
                state.get(register) == Value::Entry(register) && after.get(register) != Value::Entry(register);
            if has_lost { Some(visit.index) } else { None }
        };
        // In a loop, the register is already unknown before the instruction that changes it.
        let writes_it = |index: &usize| instructions[*index].effects.iter().any(|each| each.target() == Some(register));
        let first_write = || paths.states.keys().map(|visit| visit.index).filter(writes_it).min();
        paths.states.iter().filter_map(loses_it).min().or_else(first_write)
    };
    let place = proofs.location(changes(registers[0]).unwrap_or(exit.index), entry);
    let (name, first) = (&function.name, isa.name(registers[0]));
    let message = if certain.is_empty() {
        let end = proofs.location(exit.index, entry);
        format!("`{name}` in {file} cannot be shown to restore {names} before it returns at {end}")
    } else {
        format!(
            "`{name}` in {file} returns with {names} changed, which its caller expects back; it changes {first} at {place}"
        )
    };

    let may_be_private = function.linkage == Linkage::Hidden || proofs.called.contains(&entry);
    // The function that it jumps to may never return.
    let may_not_return = paths.last_calls.keys().any(|visit| visit.index == exit.index);
    let finding = if certain.is_empty() || may_be_private || may_not_return {
        Finding::warning(Code::AbiViolation, message)
    } else {
        Finding::error(Code::AbiViolation, message)
    };
    let mut fix = "save them on the stack and restore them, or use registers that a callee may change".to_owned();
    if may_be_private {
        fix += "; if only assembly that knows this calls it, make it local";
    }
    Some(finding.symbol(name).fix(fix))
}
