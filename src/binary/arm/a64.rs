//! What an instruction of A64 does. One that is not known here is taken to write its first operand.

use super::operand::{self, Access, Part};
use super::{D8, Effect, Flow, Instruction, OTHER_CONDITION, Register, Signature, Source, UNFOLLOWED};

const LR: Register = 30;

/// All 64 bits of a core register.
fn whole(name: &str) -> Option<Register> {
    match name {
        "fp" => Some(29),
        "lr" => Some(LR),
        "sp" => Some(31),
        _ => name.strip_prefix('x')?.parse().ok().filter(|&number| number < 31),
    }
}

/// The register that we follow, of which this operand is the whole or a part.
pub fn overlapped(operand: &str) -> Option<Register> {
    let name = operand.split(['.', '[']).next()?;
    if name == "wsp" {
        return whole("sp");
    }

    let number = name.get(1..)?.parse::<u8>().ok();
    match name.get(..1)? {
        "w" => number.filter(|&number| number < 31),
        "b" | "h" | "s" | "d" | "q" | "v" | "z" if number.is_some() => {
            number.filter(|number| (8..16).contains(number)).map(|number| D8 + number - 8)
        }
        _ => whole(name),
    }
}

pub fn lower(instruction: &mut Instruction, operands: &[&str]) {
    let name = instruction.name.as_str();
    let register = operands.first().and_then(|first| whole(first));
    instruction.flow = match name {
        "b" | "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Jump(operand::address(operands.last())),
        "bl" => Flow::Call(operand::address(operands.first())),
        _ if name.starts_with("blr") => Flow::Call(None),
        "ret" | "retaa" | "retab" => Flow::Through(register.unwrap_or(LR)),
        "br" | "braa" | "brab" | "braaz" | "brabz" => Flow::Through(register.unwrap_or(UNFOLLOWED)),
        "svc" => Flow::System,
        "udf" | "brk" | "hlt" => Flow::Stop,
        _ => Flow::Next,
    };
    if name.starts_with("blr") {
        instruction.callee = register;
    }
    if matches!(instruction.flow, Flow::Jump(_)) && !instruction.text.starts_with("b ") {
        instruction.condition = Some(OTHER_CONDITION);
    }

    instruction.effects = match instruction.flow {
        Flow::Next => signing(&instruction.text)
            .or_else(|| transfer(name, operands))
            .or_else(|| arithmetic(name, operands))
            .unwrap_or_else(|| clobbers(name, operands)),
        Flow::System => vec![Effect::Clobber(0)],
        _ => Vec::new(),
    };
}

/// Whether its text depends on where it lies: a branch, `adr`, or a load of a literal.
pub fn shows_an_address(instruction: &Instruction) -> bool {
    let is_load = instruction.name.starts_with("ldr") || instruction.name == "prfm";
    matches!(instruction.flow, Flow::Jump(_) | Flow::Call(_))
        || instruction.name.starts_with("adr")
        || (is_load && !instruction.text.contains('['))
}

fn signing(text: &str) -> Option<Vec<Effect>> {
    Some(vec![match text {
        "paciasp" | "autiasp" | "hint #0x19" | "hint #0x1d" => Effect::Sign(Signature::KeyA),
        "pacibsp" | "autibsp" | "hint #0x1b" | "hint #0x1f" => Effect::Sign(Signature::KeyB),
        // No table can describe a signature against zero.
        "paciaz" | "pacibz" | "hint #0x18" | "hint #0x1a" => Effect::Clobber(LR),
        _ => return None,
    }])
}

/// In bytes.
fn size_of(register: &str) -> i32 {
    match register.split_once('.') {
        Some((_, "16b" | "8h" | "4s" | "2d")) => 16,
        Some(_) => 8,
        None => match &register[..1] {
            "b" => 1,
            "h" => 2,
            "s" | "w" => 4,
            "q" => 16,
            _ => 8,
        },
    }
}

fn part(name: &str) -> Part {
    let size = size_of(name);
    let register = overlapped(name);
    let whole = if size >= 8 && !name.starts_with('z') { register } else { None };
    Part { whole, overlapped: register.into_iter().collect(), size }
}

fn transfer(name: &str, operands: &[&str]) -> Option<Vec<Effect>> {
    let (registers, memory) = operands.split_at(operands.iter().position(|operand| operand.starts_with('['))?);
    let access = Access::parse(memory, whole)?;
    Some(match name {
        "ldr" | "ldur" | "ldp" | "ldnp" | "str" | "stur" | "stp" | "stnp" => {
            access.transfer(name.starts_with("ld"), registers.iter().copied().map(part))
        }
        // Unlike `st2` and its like, it keeps each register in one piece.
        "ld1" | "st1" if registers.first()?.ends_with('}') => {
            access.transfer(name == "ld1", operand::list(registers[0]).map(part))
        }
        "strb" | "strh" | "sturb" | "sturh" => access.transfer(false, [Part::NARROW]),
        _ => clobbers(name, registers).into_iter().chain(access.writeback()).collect(),
    })
}

fn arithmetic(name: &str, operands: &[&str]) -> Option<Vec<Effect>> {
    let (operands, shift) = match operands.split_last()? {
        (last, others) if last.starts_with("lsl ") => (others, u32::try_from(operand::wide_number(&last[4..])?).ok()?),
        _ => (operands, 0),
    };
    let source = |operand: &str| match operand::wide_number(operand) {
        Some(number) => i32::try_from(i128::from(number) << shift.min(63)).ok().map(Source::Number),
        None => whole(operand).map(Source::Register),
    };
    let is_double = |operand: &str| operand.starts_with('d');
    let has_lower_half =
        |operand: &str| operand.starts_with('x') || [".16b", ".8b", ".d[0]"].iter().any(|end| operand.ends_with(end));
    Some(vec![match (name, operands) {
        ("fmov", &[to, from]) if [to, from].iter().all(|each| is_double(each) || whole(each).is_some()) => {
            Effect::copy(overlapped(to)?, Source::Register(overlapped(from)?))
        }
        // A caller keeps only the lower half of a vector, so a copy of that half is a copy.
        ("mov" | "umov", &[to, from])
            if [to, from].iter().all(|each| has_lower_half(each)) && (to.starts_with('v') || from.starts_with('v')) =>
        {
            let followed = |operand| overlapped(operand).unwrap_or(UNFOLLOWED);
            Effect::copy(overlapped(to)?, Source::Register(followed(from)))
        }
        ("adr", &[to, address]) => Effect::Point(whole(to)?, operand::address(Some(&address))?),
        ("mov" | "movz", &[to, from]) => Effect::copy(whole(to)?, source(from)?),
        ("movk", &[to, top]) if shift == 16 => {
            Effect::SetTop(whole(to)?, operand::wide_number(top).filter(|&top| top < 1 << 15)? as i32)
        }
        (_, &[_, _, right]) if shift > 0 && !right.starts_with('#') => return None,
        ("add" | "adds", &[to, left, right]) => Effect::Add(whole(to)?, source(left)?, source(right)?),
        ("sub" | "subs", &[to, left, right]) => Effect::Subtract(whole(to)?, source(left)?, source(right)?),
        _ => return None,
    }])
}

fn clobbers(name: &str, operands: &[&str]) -> Vec<Effect> {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_exclusive_store = starts(&["stx", "stlx"]);
    let written = if !is_exclusive_store
        && starts(&["st", "cmp", "cmn", "tst", "ccm", "fcmp", "fccmp", "prf", "msr", "dc", "ic"])
    {
        0..0
    } else if starts(&["ldp", "ldxp", "ldaxp", "casp"]) {
        0..2
    } else if starts(&["swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum"]) {
        1..2
    } else {
        0..1
    };
    let registers = operands.iter().take(written.end).skip(written.start).flat_map(|operand| operand::list(operand));
    // A caller keeps only the lower half of a vector.
    let is_upper_half = |operand: &&str| operand.ends_with(".d[1]") || operands[0].ends_with(".d}[1]");
    registers.filter(|operand| !is_upper_half(operand)).filter_map(overlapped).map(Effect::Clobber).collect()
}
