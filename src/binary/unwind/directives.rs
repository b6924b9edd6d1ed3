//! The directives that would give a function its tables in the source, each under the instruction that it follows.

use super::annotate::{Stretch, has_key_b};
use super::cfi_writer::{self, Change};
use super::exidx::{self, Step};
use super::rule::{Place, Rule};
use super::{Kind, proof};
use crate::binary::arm::{D8, Effect, Flow, Instruction, Isa};
use crate::binary::code::Function;

pub fn of(
    isa: Isa,
    file: &str,
    function: &Function,
    kinds: &[Kind],
    code: &[Instruction],
    stretches: &[Stretch],
) -> String {
    let has_cfi = kinds.contains(&Kind::Cfi);
    let bodies = if kinds.contains(&Kind::Exidx) { bodies(code, stretches) } else { Vec::new() };
    let mut text = format!("/* {} in {file} */\n", function.name.replace("*/", "* /"));
    let mut opening = for_kinds(kinds, ".fnstart", ".cfi_startproc");
    if has_key_b(stretches) {
        opening.push(".cfi_b_key_frame".into());
    }
    write_block(&mut text, "at its start", &opening);

    let mut rule = Rule::at_entry(isa);
    for stretch in stretches {
        let mut lines = Vec::new();
        if let Some(number) = bodies.iter().position(|&start| start == stretch.start) {
            // An entry holds one frame, so a function with several needs as many.
            if number > 0 {
                lines.extend([".fnend".into(), ".fnstart".into()]);
            }
            if let Some(rule) = stretch.rule {
                lines.extend(for_exidx(rule));
            }
        }
        let (changes, next) = cfi_writer::changes(isa, &rule, stretch.rule);
        rule = next;
        if has_cfi {
            lines.extend(changes.into_iter().map(|change| for_cfi(isa, change)));
        }

        let before = code.iter().rfind(|instruction| instruction.address < stretch.start && !instruction.is_padding());
        let place = before.map_or("then".into(), |before| format!("after {}", proof::location(function, before)));
        write_block(&mut text, &place, &lines);
    }

    write_block(&mut text, "at its end", &for_kinds(kinds, ".fnend", ".cfi_endproc"));
    text + "\n"
}

fn write_block(text: &mut String, place: &str, lines: &[String]) {
    if !lines.is_empty() {
        *text += &format!("/* {place} */\n\t{}\n", lines.join("\n\t"));
    }
}

fn for_kinds(kinds: &[Kind], exidx: &str, cfi: &str) -> Vec<String> {
    let mut lines = Vec::new();
    if kinds.contains(&Kind::Exidx) {
        lines.push(exidx.into());
    }
    if kinds.contains(&Kind::Cfi) {
        lines.push(cfi.into());
    }
    lines
}

/// The starts of the stretches that do more than build or tear down a frame, each with another frame than the last.
fn bodies(code: &[Instruction], stretches: &[Stretch]) -> Vec<u64> {
    let mut starts = Vec::new();
    let mut last_rule = None;
    for (index, stretch) in stretches.iter().enumerate() {
        let end = stretches.get(index + 1).map_or(u64::MAX, |next| next.start);
        let has_work = code.iter().any(|each| (stretch.start..end).contains(&each.address) && is_work(each));
        if has_work && stretch.rule.is_some() && stretch.rule != last_rule {
            starts.push(stretch.start);
            last_rule = stretch.rule;
        }
    }
    starts
}

fn is_work(instruction: &Instruction) -> bool {
    let is_for_frame = instruction
        .effects
        .iter()
        .any(|effect| effect.target() == Some(Isa::Arm.sp()) || matches!(effect, Effect::Add(7 | 11, ..)));
    !is_for_frame && !instruction.is_padding() && !matches!(instruction.flow, Flow::Through(_) | Flow::Jump(_))
}

/// Directives are in the order of a prologue, which is the reverse of unwinding.
fn for_exidx(rule: &Rule) -> Vec<String> {
    let names =
        |registers: &[u8]| registers.iter().map(|&register| Isa::Arm.name(register)).collect::<Vec<_>>().join(", ");
    let directive = |step: &Step| match step {
        Step::From(register) => format!(".setfp {}, sp", Isa::Arm.name(*register)),
        Step::Skip(bytes) => format!(".pad #{bytes}"),
        Step::PopSp => ".save {sp}".into(),
        Step::Pop(group) => format!("{} {{{}}}", if group[0] < D8 { ".save" } else { ".vsave" }, names(group)),
    };
    exidx::steps(rule).map_or(vec![".cantunwind".into()], |steps| steps.iter().rev().map(directive).collect())
}

fn for_cfi(isa: Isa, change: Change) -> String {
    match change {
        Change::Base(base, offset) => format!(".cfi_def_cfa {}, {offset}", isa.name(base)),
        Change::Moved(register, Place::Slot(offset)) => format!(".cfi_offset {}, {offset}", isa.name(register)),
        Change::Moved(register, Place::Lost) => format!(".cfi_undefined {}", isa.name(register)),
        Change::Moved(register, Place::Register(same)) if same == register => {
            format!(".cfi_restore {}", isa.name(register))
        }
        Change::Moved(register, Place::Register(holder)) => {
            format!(".cfi_register {}, {}", isa.name(register), isa.name(holder))
        }
        Change::Expression(bytes) => {
            format!(".cfi_escape {}", bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "))
        }
        Change::Signature => ".cfi_negate_ra_state".into(),
    }
}
