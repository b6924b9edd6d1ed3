//! Operands as the disassembler prints them. Its text is more dependable than its records of what is read and written.

use super::{Effect, Register, Source};

/// At the commas that are outside brackets and braces.
pub fn split(operands: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = operands.split(|character| {
        match character {
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// The members of `{r4, lr}` or `{v0.b, v1.b}[3]`. Any other operand is its own list.
pub fn list(operand: &str) -> impl Iterator<Item = &str> + Clone {
    let inner = operand.strip_prefix('{').and_then(|rest| rest.split('}').next());
    inner.unwrap_or(operand).split(", ")
}

pub fn wide_number(operand: &str) -> Option<i64> {
    let text = operand.strip_prefix('#')?;
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text),
    };
    let value = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    Some((value.ok()? as i64).wrapping_mul(sign))
}

pub fn address(operand: Option<&&str>) -> Option<u64> {
    wide_number(operand?).map(|address| address as u64)
}

/// One register's share of a load or a store.
pub struct Part {
    /// The register, if it is one that we follow and all of it is moved.
    pub whole: Option<Register>,
    /// The registers that a load changes.
    pub overlapped: Vec<Register>,
    pub size: i32,
}

impl Part {
    /// A store of less than a word saves no register, so only its first byte is noted.
    pub const NARROW: Self = Self { whole: None, overlapped: Vec::new(), size: 1 };
}

/// `[base, #offset]`, with or without `!`, or `[base]` followed by a step.
pub struct Access {
    pub base: Register,
    /// Nothing, for an index in a register.
    pub offset: Option<i32>,
    /// What becomes of the base.
    writeback: Option<Effect>,
}

impl Access {
    /// `operands` start at the one in brackets.
    pub fn parse(operands: &[&str], register: impl Fn(&str) -> Option<Register>) -> Option<Self> {
        let (inner, after) = operands.first()?.strip_prefix('[')?.split_once(']')?;
        let mut parts = inner.split(", ");
        let base = register(parts.next()?.split(':').next()?)?;
        let number = |text: &str| i32::try_from(wide_number(text)?).ok();

        let index = parts.next();
        let is_scaled = parts.next().is_some();
        let offset = if is_scaled { None } else { index.map_or(Some(0), number) };

        let advance = |step: Option<i32>| match step {
            Some(step) => Effect::Add(base, Source::Register(base), Source::Number(step)),
            None => Effect::Clobber(base),
        };
        let writeback = if after != "!" {
            operands.get(1).map(|step| match register(step) {
                Some(step) if operands.len() == 2 => Effect::Add(base, Source::Register(base), Source::Register(step)),
                _ => advance(number(step)),
            })
        } else if index.is_some() {
            Some(advance(offset))
        } else {
            Some(Effect::Clobber(base))
        };
        Some(Self { base, offset, writeback })
    }

    pub fn stepping(base: Register, offset: i32, step: Option<i32>) -> Self {
        let writeback = step.map(|step| Effect::Add(base, Source::Register(base), Source::Number(step)));
        Self { base, offset: Some(offset), writeback }
    }

    /// For a transfer of a list, whose `!` moves the base past all of it.
    pub fn past(self, operand: &str, size: i32) -> Self {
        if operand.ends_with('!') { Self::stepping(self.base, 0, Some(size)) } else { self }
    }

    /// Loads or stores parts that lie next to each other in memory.
    pub fn transfer(&self, is_load: bool, parts: impl IntoIterator<Item = Part>) -> Vec<Effect> {
        let mut effects = vec![Effect::Address(self.base)];
        let mut offset = self.offset;
        for Part { whole, overlapped, size } in parts {
            if is_load {
                match (whole, offset) {
                    (Some(register), Some(offset)) => effects.push(Effect::Load(register, offset)),
                    _ => effects.extend(overlapped.into_iter().map(Effect::Clobber)),
                }
            } else if let Some(offset) = offset {
                effects.push(Effect::Store(whole, offset, size));
            }
            offset = offset.map(|offset| offset.wrapping_add(size));
        }
        effects.extend(self.writeback);
        effects
    }

    pub fn writeback(&self) -> Option<Effect> {
        self.writeback
    }
}
