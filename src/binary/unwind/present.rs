//! The tables that one file has, of those that are asked for.

use anyhow::Result;

use super::cfi::Frames;
use super::exidx::{self, Entry, Index};
use super::rule::Rule;
use super::{Kind, Tables};
use crate::binary::arm::{Flow, Instruction, Isa};
use crate::binary::code::{Function, MachineCode, Position};

pub struct Present {
    index: Option<Index>,
    frames: Option<Frames>,
    /// Apple's unwinders take the signature off every return address, so its tables need not say which have one.
    pub ignores_signatures: bool,
}

impl Present {
    pub fn read(file: &object::File, tables: Tables) -> Result<Self> {
        let is_armv7 = Isa::of(file) == Some(Isa::Arm);
        let wants = |kind| tables.kinds(is_armv7).contains(&kind);
        // On armv7 only debuggers and profilers read CFI, and they take `.debug_frame` too.
        Ok(Self {
            index: if wants(Kind::Exidx) { Some(Index::read(file)?) } else { None },
            frames: if wants(Kind::Cfi) { Some(Frames::read(file, is_armv7)?) } else { None },
            ignores_signatures: file.format() == object::BinaryFormat::MachO,
        })
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let kinds: &[Kind] = match (&self.index, &self.frames) {
            (Some(_), Some(_)) => &[Kind::Exidx, Kind::Cfi],
            (Some(_), None) => &[Kind::Exidx],
            (None, Some(_)) => &[Kind::Cfi],
            (None, None) => &[],
        };
        kinds.iter().copied()
    }

    /// Where the functions start that have any, each with whether its frame shows that it is a part of another.
    pub fn starts(&self, isa: Option<Isa>) -> Vec<(Position, bool)> {
        let indexed = self.index.iter().flat_map(Index::starts).map(|start| (start, false));
        indexed.chain(self.frames.iter().flat_map(|frames| frames.starts(isa))).collect()
    }

    /// Whether each kind has something to say of a place.
    pub fn cover(&self, position: Position) -> bool {
        let is_indexed = self.index.is_none() || self.entry_start(position).is_some_and(|(_, can_unwind)| can_unwind);
        is_indexed && self.frames.as_ref().is_none_or(|frames| frames.cover(position))
    }

    /// Whether a table has a form here that no rule can stand for.
    pub fn is_unreadable(&self, position: Position) -> bool {
        let entry = self.index.as_ref().and_then(|index| index.entry(position));
        matches!(entry, Some((_, exidx::Entry::Unwinds(None))))
            || self.frames.as_ref().is_some_and(|frames| frames.is_unreadable(position))
    }

    /// Returns the rules that may be meant for an instruction of a function.
    pub fn rules(&self, kind: Kind, position: Position, function: &Function) -> Vec<&Rule> {
        match kind {
            Kind::Exidx => self.index.iter().flat_map(|index| index.rules(position, function.start.1)).collect(),
            Kind::Cfi => self.frames.iter().filter_map(|frames| frames.rule(position)).collect(),
        }
    }

    /// Whether an unwinder would stop here.
    pub fn ends_at(&self, kind: Kind, position: Position) -> bool {
        match kind {
            Kind::Exidx => self.entry_start(position).is_none_or(|(_, can_unwind)| !can_unwind),
            Kind::Cfi => self.frames.as_ref().is_some_and(|frames| frames.end_at(position)),
        }
    }

    /// Where the exidx entry starts that covers a place.
    pub fn entry_start(&self, position: Position) -> Option<(Position, bool)> {
        self.index.as_ref()?.entry(position).map(|(start, entry)| (start, matches!(entry, Entry::Unwinds(_))))
    }

    /// How a function lacks a table.
    pub fn gap(&self, kind: Kind, function: &Function, code: &MachineCode) -> Option<Gap> {
        if kind == Kind::Cfi {
            return if self.frames.as_ref()?.cover(function.start) { None } else { Some(Gap::Absent) };
        }
        let Some((start, can_unwind)) = self.entry_start(function.start) else { return Some(Gap::Absent) };
        if !can_unwind {
            return Some(Gap::Refuses);
        }

        // An entry has no end, so a function without one is silently unwound as the one before it.
        let owner = code.function_at(start)?;
        let is_another = owner.start.0 == start.0 && owner.start != function.start;
        if is_another && function.start.1 - owner.start.1 >= owner.size {
            return Some(Gap::Borrowed(owner.name.clone()));
        }
        None
    }

    /// A call changes no frame, so CFI that changes after one says that it does not come back.
    pub fn is_last_call(&self, section: usize, instruction: &Instruction) -> bool {
        let Some(frames) = &self.frames else { return false };
        matches!(instruction.flow, Flow::Call(_))
            && frames.rule((section, instruction.address)) != frames.rule((section, instruction.end()))
    }
}

pub enum Gap {
    Absent,
    Refuses,
    /// It lies under the entry of this function.
    Borrowed(String),
}
