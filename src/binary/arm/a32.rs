//! What an instruction of A32 or Thumb-2 does. One that is not known here is taken to write its first operand.

use super::operand::{self, Access, Part};
use super::{D8, Effect, Flow, Instruction, OTHER_CONDITION, Register, Source};

const PC: Register = 15;

fn core(name: &str) -> Option<Register> {
    match name.as_bytes() {
        b"sb" => Some(9),
        b"sl" => Some(10),
        b"fp" => Some(11),
        b"ip" => Some(12),
        b"sp" => Some(13),
        b"lr" => Some(14),
        b"pc" => Some(PC),
        _ => name.strip_prefix('r')?.parse().ok().filter(|&number| number < 16),
    }
}

/// The registers that we follow, of which this operand is the whole or a part.
pub fn overlapped(operand: &str) -> Vec<Register> {
    let name = operand.split('[').next().unwrap_or_default();
    if let Some(register) = core(name) {
        return vec![register];
    }

    let number = name.get(1..).and_then(|digits| digits.parse::<u8>().ok()).unwrap_or(0);
    let doubles = match name.as_bytes().first() {
        Some(b's') => number / 2..number / 2 + 1,
        Some(b'd') => number..number.saturating_add(1),
        Some(b'q') if number < 16 => 2 * number..2 * number + 2,
        _ => 0..0,
    };
    doubles.filter(|double| (8..16).contains(double)).map(|double| D8 + double - 8).collect()
}

/// An operand as a part of a transfer.
fn part(name: &str) -> Part {
    let overlapped = overlapped(name);
    if name.starts_with('d') {
        Part { whole: overlapped.first().copied(), overlapped, size: 8 }
    } else {
        Part { whole: core(name), overlapped, size: 4 }
    }
}

fn source(operand: &str) -> Option<Source> {
    let number = operand::wide_number(operand).map(|number| Source::Number(number as i32));
    number.or_else(|| core(operand).filter(|&register| register != PC).map(Source::Register))
}

/// `literal` gives the word at an offset from the program counter.
/// Whether what it does depends on where it lies: a branch, `adr`, or any use of the program counter.
pub fn shows_an_address(instruction: &Instruction) -> bool {
    matches!(instruction.flow, Flow::Jump(_) | Flow::Call(_))
        || instruction.name.starts_with("adr")
        || instruction.text.contains("pc")
}

pub fn lower(instruction: &mut Instruction, operands: &[&str], literal: &dyn Fn(i32) -> Option<i32>) {
    let name = instruction.name.as_str();
    let register = operands.first().and_then(|first| core(first));
    instruction.flow = match name {
        "b" | "cbz" | "cbnz" => Flow::Jump(operand::address(operands.last())),
        "bl" | "blx" => Flow::Call(operand::address(operands.first())),
        "bx" | "bxj" => Flow::Through(register.unwrap_or(PC)),
        "tbb" | "tbh" => Flow::Through(PC),
        "svc" => Flow::System,
        "udf" | "bkpt" | "trap" => Flow::Stop,
        _ => Flow::Next,
    };
    if name == "blx" {
        instruction.callee = register;
    }
    if name.starts_with("cb") {
        instruction.condition = Some(OTHER_CONDITION);
    }
    instruction.sets_flags |= ["cmp", "cmn", "tst", "teq", "vmrs", "msr"].contains(&name);

    instruction.effects = match instruction.flow {
        Flow::Next => multiple(name, operands)
            .or_else(|| single(name, operands, literal))
            .or_else(|| arithmetic(name, operands))
            .unwrap_or_else(|| clobbers(name, operands)),
        Flow::System => vec![Effect::Clobber(0)],
        _ => Vec::new(),
    };
    if instruction.effects.iter().any(|effect| effect.target() == Some(PC)) {
        instruction.flow = Flow::Through(PC);
    }
}

/// `mov lr, pc` makes a call of the jump after it. Old assembly does that, and clang where no return is expected.
pub fn recognise_call(before: Option<&Instruction>, instruction: &mut Instruction) {
    let links = |before: &Instruction| {
        before.name == "mov" && before.text.ends_with(" lr, pc") && before.condition == instruction.condition
    };
    match instruction.flow {
        Flow::Jump(target) if before.is_some_and(links) => instruction.flow = Flow::Call(target),
        Flow::Through(_) if before.is_some_and(links) => instruction.flow = Flow::Call(None),
        _ => {}
    }
}

fn multiple(name: &str, operands: &[&str]) -> Option<Vec<Effect>> {
    let (is_load, order, base) = match name.trim_start_matches(['v', 'f']) {
        "push" => (false, "db", "sp!"),
        "pop" => (true, "ia", "sp!"),
        other => {
            (other.starts_with("ldm"), other.strip_prefix("ldm").or(other.strip_prefix("stm"))?, *operands.first()?)
        }
    };
    let parts = operand::list(operands.last()?).map(part);
    let total = parts.clone().map(|part| part.size).sum::<i32>() + if order.ends_with('x') { 4 } else { 0 };
    let (offset, step) = match order.trim_end_matches('x') {
        "db" => (-total, -total),
        "da" => (4 - total, -total),
        "ib" => (4, total),
        _ => (0, total),
    };
    let step = if base.ends_with('!') { Some(step) } else { None };
    let access = Access::stepping(core(base.trim_end_matches('!'))?, offset, step);
    Some(access.transfer(is_load, parts))
}

fn single(name: &str, operands: &[&str], literal: &dyn Fn(i32) -> Option<i32>) -> Option<Vec<Effect>> {
    let is_load = name.contains("ldr");
    let (registers, memory) = operands.split_at(operands.iter().position(|operand| operand.starts_with('['))?);
    let access = Access::parse(memory, core)?;
    match name {
        "ldr" if access.base == PC => {
            let to = core(registers.first()?)?;
            let effect = match access.offset.and_then(literal) {
                Some(value) => Effect::copy(to, Source::Number(value)),
                None => Effect::Clobber(to),
            };
            Some(vec![effect])
        }
        "ldr" | "ldrd" | "vldr" | "str" | "strd" | "vstr" => {
            Some(access.transfer(is_load, registers.iter().map(|name| part(name))))
        }
        // Unlike `vst2` and its like, it keeps each register in one piece. A lane or a copy has brackets.
        "vld1" | "vst1" if !registers.first()?.contains('[') => {
            let parts = operand::list(registers[0]).map(part);
            Some(access.past(memory[0], 8 * parts.clone().count() as i32).transfer(name == "vld1", parts))
        }
        "strb" | "strh" => Some(access.transfer(false, [Part::NARROW])),
        _ => Some(clobbers(name, operands).into_iter().chain(access.writeback()).collect()),
    }
}

fn arithmetic(name: &str, operands: &[&str]) -> Option<Vec<Effect>> {
    let to = core(operands.first()?)?;
    let sources: Vec<_> = operands[1..].iter().map(|operand| source(operand)).collect::<Option<_>>()?;
    let (left, right) = match sources[..] {
        [right] => (Source::Register(to), right),
        [left, right] => (left, right),
        _ => return None,
    };
    Some(vec![match (name, sources.len(), right) {
        ("mov" | "movs" | "movw", 1, _) => Effect::copy(to, right),
        ("mvn" | "mvns", 1, Source::Number(number)) => Effect::copy(to, Source::Number(!number)),
        ("movt", 1, Source::Number(number)) => Effect::SetTop(to, number),
        ("add" | "adds" | "addw", ..) => Effect::Add(to, left, right),
        ("sub" | "subs" | "subw", ..) => Effect::Subtract(to, left, right),
        _ => return None,
    }])
}

fn clobbers(name: &str, operands: &[&str]) -> Vec<Effect> {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_exclusive_store = starts(&["strex", "stlex"]);
    let writes_none = !is_exclusive_store
        && starts(&["st", "vst", "cm", "vcmp", "tst", "teq", "pl", "mcr", "msr", "vmsr", "ldc", "it"]);
    let writes_two = starts(&[
        "ldrd", "ldrexd", "ldaexd", "umull", "smull", "umlal", "umaal", "smlal", "smlsld", "vswp", "vzip", "vuzp",
        "vtrn",
    ]);
    let written = match name {
        _ if writes_none => 0..0,
        _ if writes_two => 0..2,
        "mrc" | "mrc2" => 2..3,
        "mrrc" | "mrrc2" => 2..4,
        // Probes for NEON copy a register to itself.
        "vmov" | "vorr" if operands.iter().all(|each| *each == operands[0]) && operands.len() > 1 => 0..0,
        // This form moves one double into two core registers.
        "vmov" if operands.len() > 2 && !operands[0].starts_with('d') => 0..2,
        _ => 0..1,
    };
    let registers = operands.iter().take(written.end).skip(written.start).flat_map(|operand| operand::list(operand));
    registers.flat_map(overlapped).map(Effect::Clobber).collect()
}
