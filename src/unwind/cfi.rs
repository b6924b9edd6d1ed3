//! DWARF call frame information, in `.eh_frame` or `.debug_frame`.

use std::collections::BTreeMap;

use anyhow::Result;
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindSection};
use object::{File, Object, ObjectSection, Section};

use super::function::{self, Function, Position};

/// In a frame description, the start address follows the length and the pointer to its common entry.
const START_FIELD: u64 = 8;

/// The length of each described stretch of code, by its start.
pub struct Frames(BTreeMap<Position, u64>);

impl Frames {
    pub fn read(file: &File, with_debug_frame: bool) -> Result<Self> {
        let address_size = if file.is_64() { 8 } else { 4 };
        let mut frames = Self(BTreeMap::new());
        for section in file.sections() {
            if section.name() == Ok(".eh_frame") {
                let mut table = EhFrame::new(section.data()?, LittleEndian);
                table.set_address_size(address_size);
                frames.add(file, &section, &table)?;
            } else if with_debug_frame && section.name() == Ok(".debug_frame") {
                let mut table = DebugFrame::new(section.data()?, LittleEndian);
                table.set_address_size(address_size);
                frames.add(file, &section, &table)?;
            }
        }
        Ok(frames)
    }

    fn add<'a, T: UnwindSection<EndianSlice<'a, LittleEndian>>>(
        &mut self,
        file: &File,
        section: &Section,
        table: &T,
    ) -> Result<()> {
        let (targets, bases) = (function::targets(file, section, 32)?, BaseAddresses::default().set_eh_frame(0));
        let mut entries = table.entries(&bases);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let frame = partial.parse(T::cie_from_offset)?;
                self.0.extend(targets.get(&(frame.offset() as u64 + START_FIELD)).map(|&start| (start, frame.len())));
            }
        }
        Ok(())
    }

    pub fn cover(&self, function: &Function) -> bool {
        let (section, offset) = function.start;
        let before = self.0.range((section, 0)..=function.start).next_back();
        // A function with no instructions, such as one that is unreachable, has a description of length 0.
        before.is_some_and(|(&(_, start), &length)| offset - start < length.max(1))
    }
}
