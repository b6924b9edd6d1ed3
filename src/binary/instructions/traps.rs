//! Takes features away from an emulator's CPU, by making their instructions undefined in the copy of a file that it runs.

use anyhow::Result;
use object::{Object, ObjectSegment, ObjectSymbol, RelocationFlags, SymbolFlags};
use serde::Serialize;

use super::{Survey, text};
use crate::binary::arm::sweep::{Notable, Sweep};
use crate::binary::arm::{Mode, features};
use crate::binary::{Inspector, elf};
use crate::engine::{Builtin, Digest, FilePath};
use crate::model::{Finding, Gap, Key, Limit, listing};

/// The ID registers that show features, each with the `mrs` that reads it into x0.
pub const CAPPED_REGISTERS: [(&str, u32); 4] =
    [("pfr0", 0xd538_0400), ("pfr1", 0xd538_0420), ("isar0", 0xd538_0600), ("isar1", 0xd538_0620)];
/// The `udf` that the watcher answers as it would that `mrs`. The register's index and the destination are added to it.
const ANSWERED: u32 = 0x1d00;

#[derive(Clone, Serialize)]
pub struct Traps {
    pub lacking: Vec<&'static str>,
    /// Whether the loader tells an ifunc's resolver of the device's CPU. glibc's does not.
    pub answers_ifuncs: bool,
}

fn has_ifuncs(file: &object::File) -> bool {
    use object::elf::{R_AARCH64_IRELATIVE, R_ARM_IRELATIVE, STT_GNU_IFUNC};

    let is_indirect = |flags| matches!(flags, RelocationFlags::Elf { r_type: R_AARCH64_IRELATIVE | R_ARM_IRELATIVE });
    let is_resolver = |symbol: object::Symbol| {
        !symbol.is_undefined()
            && matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == STT_GNU_IFUNC)
    };
    file.dynamic_relocations().into_iter().flatten().any(|(_, relocation)| is_indirect(relocation.flags()))
        || file.dynamic_symbols().any(is_resolver)
}

impl Traps {
    /// Such code asks for the CPU's features where the watcher cannot answer, and so may take a path that the device would not.
    fn spares(&self, file: &object::File) -> bool {
        elf::is_static_program(file) || (!self.answers_ifuncs && has_ifuncs(file))
    }

    /// The bytes that take an instruction's place.
    fn replacement(&self, Notable { mode, word, .. }: Notable) -> Option<u32> {
        if features::needed(mode, word).iter().any(|feature| self.lacking.contains(feature)) {
            return Some(match mode {
                Mode::A32 => 0xe7f0_00f0,
                // Linux takes `udf.w #0` for a breakpoint.
                Mode::Thumb => 0xa001_f7f0,
                _ => 0,
            });
        }
        let index = CAPPED_REGISTERS.iter().position(|(_, read)| mode == Mode::A64 && word & !31 == *read)?;
        Some(ANSWERED | (index as u32) << 5 | word & 31)
    }

    pub fn set(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut copy = bytes.to_vec();
        // Others say what is wrong with a file that is no program.
        let Ok(file) = object::File::parse(bytes) else { return Ok(copy) };
        let Some((text, _)) = text::read(&file)? else { return Ok(copy) };
        if self.spares(&file) {
            return Ok(copy);
        }

        for &instruction in &Sweep::of(&text)?.notable {
            let Some(replacement) = self.replacement(instruction) else { continue };
            for segment in file.segments() {
                let (start, size) = segment.file_range();
                let within = instruction.address.wrapping_sub(segment.address());
                if within < size
                    && let Some(word) = copy.get_mut((start + within) as usize..).and_then(<[u8]>::first_chunk_mut)
                {
                    *word = replacement.to_le_bytes();
                }
            }
        }
        Ok(copy)
    }
}

impl Builtin for Traps {
    fn identity(&self) -> Digest {
        Digest::of_value(&(std::any::type_name::<Self>(), self))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        self.set(&inputs[0].1)
    }

    fn makes_program(&self) -> bool {
        true
    }
}

/// Warns of the files that get no traps, and have a use for some.
impl Inspector for Traps {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        crate::binary::each(files, |name, bytes| {
            let file = object::File::parse(bytes)?;
            if !self.spares(&file) {
                return Ok(Vec::new());
            }
            let used = Survey::of(&file)?.features;
            let open: Vec<_> =
                self.lacking.iter().filter(|own| used.contains_key(*own)).map(|own| format!("`{own}`")).collect();
            if open.is_empty() {
                return Ok(Vec::new());
            }
            let message =
                format!("{name} is static or has ifuncs, so it may run {}, which the device lacks", listing(open));
            let fix = "link it dynamically, and choose among its functions with `getauxval`";
            Ok(vec![Finding::not_enforced(Gap::Escaped(Limit::Cpu), message).setting(Key::Cpu).fix(fix)])
        })
    }
}
