//! Unwind tables: audits them against the code, works out those that are missing, and proves them by stepping.

mod activation;
mod annotate;
mod audit;
mod cfi;
mod cfi_writer;
mod compact;
mod convention;
mod directives;
mod edges;
mod exidx;
mod findings;
mod frame;
mod object_file;
mod paths;
mod present;
mod proof;
mod relocation;
mod rule;
mod value;
pub mod verify;
pub mod walk;

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use annotate::Annotated;
pub use audit::Audit;
pub use convention::KeptRegisters;

use crate::binary::arm::Isa;
use crate::binary::{self, Inspector, archive, macho};
use crate::engine::{Action, Builtin, Digest, File, FilePath, Graph, Work};
use crate::model::{Arch, Finding, Settings, Severity, Unwind};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Exidx,
    Cfi,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Exidx { "exidx" } else { "CFI" })
    }
}

/// The tables that every function must have.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tables(pub Unwind);

impl Tables {
    pub fn required(settings: &Settings) -> Option<Self> {
        match settings.unwind() {
            Unwind::None => None,
            unwind => Some(Self(unwind)),
        }
    }

    /// Only armv7 has exidx.
    fn kinds(self, is_armv7: bool) -> &'static [Kind] {
        match self.0 {
            Unwind::Both if is_armv7 => &[Kind::Exidx, Kind::Cfi],
            Unwind::Auto | Unwind::Exidx if is_armv7 => &[Kind::Exidx],
            _ => &[Kind::Cfi],
        }
    }

    /// Whether compilers would write CFI only as debug information.
    pub fn need_debug_frame(self, arch: Arch) -> bool {
        arch == Arch::Armv7 && self.kinds(true).contains(&Kind::Cfi)
    }

    /// For an ELF or Mach-O file, an archive of them, or a fat file of either.
    pub fn audit(self, name: &str, bytes: &[u8]) -> Result<Audit> {
        let mut all = Audit::default();
        for (cpu, slice) in macho::slices(bytes)? {
            let name = &match cpu {
                Some(cpu) => format!("{name}[{cpu}]"),
                None => name.to_owned(),
            };
            if cpu.is_some_and(|cpu| !["arm64", "arm64e", "x86_64"].contains(&cpu)) {
                all.findings.push(audit::of_32_bit_apple(name));
                continue;
            }
            if !archive::is_archive(slice) {
                all.add(audit::audit(name, slice, self)?);
                continue;
            }
            let members = archive::members(name, slice)?;
            all.findings.extend(unknown_members(&members));
            for audit in
                each_object(&members, true, |name, bytes| audit::audit(name, bytes, self))?.into_iter().flatten()
            {
                all.add(audit);
            }
        }
        Ok(all)
    }

    /// For an object, or an archive of them.
    pub fn annotate(self, name: &str, bytes: &[u8]) -> Result<Annotated> {
        if !archive::is_archive(bytes) {
            return annotate::annotate(name, bytes, self);
        }
        let members = archive::members(name, bytes)?;
        let each = each_object(&members, false, |name, bytes| annotate::annotate(name, bytes, self))?;
        let contents: Vec<_> = members
            .iter()
            .zip(&each)
            .map(|(member, new)| new.as_ref().map_or(member.bytes, |new| &new.bytes))
            .collect();
        let is_unchanged = members.iter().zip(&contents).all(|(member, new)| member.bytes == *new);
        let bytes = if is_unchanged { bytes.to_vec() } else { archive::rewrite(bytes, &members, &contents)? };
        let mut all = Annotated { bytes, findings: unknown_members(&members), ..Annotated::default() };
        for annotated in each.into_iter().flatten() {
            all.functions += annotated.functions;
            all.directives += &annotated.directives;
            all.findings.extend(annotated.findings);
        }
        Ok(all)
    }

    /// Plans the same for one of a build's objects or archives. What cannot be annotated is left for the audit to name.
    pub fn plan_annotation(self, object: &File, graph: &mut Graph) -> File {
        let action = Action::new(
            format!("annotate {}", object.name),
            vec![object.clone()],
            &["annotated.o"],
            Work::Call(Arc::new(self)),
        );
        graph.produce(action).named(&object.name)
    }
}

fn unknown_members(members: &[archive::Member]) -> Vec<Finding> {
    let is_apples =
        |member: &&archive::Member| macho::is_thin(member.bytes) || member.bytes.starts_with(archive::APPLES_BITCODE);
    members.iter().filter(|member| !is_apples(member)).filter_map(archive::Member::unknown).collect()
}

/// Nothing, for a member that is no object.
fn each_object<T: Send>(
    members: &[archive::Member],
    with_bitcode: bool,
    work: impl Fn(&str, &[u8]) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let one = |member: &archive::Member| {
        let is_wanted = member.is_elf() || macho::is_thin(member.bytes) || (with_bitcode && member.is_bitcode());
        if !is_wanted {
            return Ok(None);
        }
        let result = work(&member.name, member.bytes).with_context(|| format!("in {}", member.name))?;
        Ok(Some(result))
    };
    members.par_iter().map(one).collect()
}

impl Inspector for Tables {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        binary::each_with_linked(files, |source, bytes| {
            let mut findings = self.audit(source, bytes)?.findings;
            // Nobody can mend how a compiler describes its prologues.
            findings.retain(|finding| finding.severity != Severity::Note || is_assembly(source));
            Ok(findings)
        })
    }
}

pub fn is_assembly(source: &FilePath) -> bool {
    matches!(source.extension(), "S" | "s" | "sx")
}

impl Builtin for Tables {
    fn identity(&self) -> Digest {
        Digest::of_value(&("annotate", self))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        let (name, bytes) = &inputs[0];
        let is_arm = object::File::parse(&**bytes).is_ok_and(|file| Isa::of(&file).is_some());
        let is_arm = is_arm || archive::is_archive(bytes);
        Ok(if is_arm { self.annotate(name, bytes)?.bytes } else { bytes.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::testing::Elf;

    #[test]
    fn the_tables_that_are_added_pass_the_audit() {
        let cases = [
            // The code is `push {r4, lr}`, `mov r4, #0` and `pop {r4, pc}`.
            (Arch::Armv7, &[0xe92d_4010, 0xe3a0_4000, 0xe8bd_8010][..], ".save {r4, lr}"),
            // The code is `stp x29, x30, [sp, #-16]!`, `ldp x29, x30, [sp], #16` and `ret`.
            (Arch::Arm64, &[0xa9bf_7bfd, 0xa8c1_7bfd, 0xd65f_03c0], ".cfi_offset x30, -8"),
        ];
        let tables = Tables(Unwind::Both);
        for (arch, code, directive) in cases {
            let bytes = Elf::new(arch).function("f", code).write();
            let before = tables.audit("a.o", &bytes).unwrap();
            assert_eq!((before.covered, before.findings.len()), (0, 1));

            let annotated = tables.annotate("a.o", &bytes).unwrap();
            assert!(annotated.directives.contains(directive), "{}", annotated.directives);
            let after = tables.audit("a.o", &annotated.bytes).unwrap();
            assert_eq!((after.compared, after.findings), (1, Vec::new()));
        }
    }

    #[test]
    fn a_function_that_leaves_its_frame_behind_gets_no_table() {
        // The code is `push {r4, lr}` and `bx lr`.
        let bytes = Elf::new(Arch::Armv7).function("f", &[0xe92d_4010, 0xe12f_ff1e]).write();
        let annotated = Tables(Unwind::Exidx).annotate("a.o", &bytes).unwrap();
        assert_eq!(annotated.bytes, bytes);
        assert!(annotated.findings[0].message.contains("at +0x4, `bx lr`, it returns with the stack pointer"));
    }
}
