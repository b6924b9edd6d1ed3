//! The instructions of a method's body (ECMA-335, III).

use super::metadata::{Token, number};

pub const LDNULL: u16 = 0x14;
pub const CALL: u16 = 0x28;
pub const CALLVIRT: u16 = 0x6f;
pub const LDSTR: u16 = 0x72;
pub const NEWOBJ: u16 = 0x73;
pub const LDTOKEN: u16 = 0xd0;
pub const LDFTN: u16 = 0xfe06;
pub const LDVIRTFTN: u16 = 0xfe07;

#[derive(Default)]
pub struct Body<'a> {
    pub code: &'a [u8],
    /// The signature of its local variables.
    pub locals: Option<Token>,
}

impl<'a> Body<'a> {
    /// `start` is where its header lies.
    pub fn read(start: &'a [u8]) -> Option<Self> {
        Some(match start.first()? {
            tiny if tiny & 3 == 2 => Self { code: start.get(1..=usize::from(tiny >> 2))?, locals: None },
            _ => Self {
                code: start.get(12..)?.get(..number(start, 4, 4)? as usize)?,
                locals: Some(Token::from_operand(number(start, 8, 4)?)),
            },
        })
    }

    /// Each opcode, with its operand if that is a token.
    pub fn instructions(&self) -> impl Iterator<Item = (u16, Option<Token>)> + use<'a> {
        let mut rest = self.code;
        std::iter::from_fn(move || take_instruction(&mut rest))
    }
}

fn take_instruction(il: &mut &[u8]) -> Option<(u16, Option<Token>)> {
    let opcode = match *il.split_off_first()? {
        0xfe => 0xfe00 | u16::from(*il.split_off_first()?),
        opcode => opcode.into(),
    };
    let length = match opcode {
        0x27..=0x29
        | 0x6f..=0x75
        | 0x79
        | 0x7b..=0x81
        | 0x8c
        | 0x8d
        | 0x8f
        | 0xa3..=0xa5
        | 0xc2
        | 0xc6
        | 0xd0
        | 0xfe06
        | 0xfe07
        | 0xfe15
        | 0xfe16
        | 0xfe1c => {
            return Some((opcode, Some(Token::from_operand(number(il.split_off(..4)?, 0, 4)?))));
        }
        0x0e..=0x13 | 0x1f | 0x2b..=0x37 | 0xde | 0xfe12 | 0xfe19 => 1,
        0xfe09..=0xfe0e => 2,
        0x20 | 0x22 | 0x38..=0x44 | 0xdd => 4,
        0x21 | 0x23 => 8,
        // `switch` and its targets.
        0x45 => 4 + 4 * number(il, 0, 4)? as usize,
        _ => 0,
    };
    il.split_off(..length)?;
    Some((opcode, None))
}
