//! Finds the functions of an object file that an unwinder could not step out of.

mod cfi;
mod exidx;
mod function;

use anyhow::Result;
use object::{Object, ObjectSection};
use serde::Serialize;

use crate::engine::FilePath;
use crate::inspect::{self, Inspector};
use crate::model::{Arch, Code, Finding, Key, Settings, Unwind};

/// The tables that every function must have.
#[derive(Clone, Copy, Serialize)]
pub struct Tables {
    pub exidx: bool,
    pub cfi: bool,
    /// On armv7 only debuggers and profilers read CFI, and they take `.debug_frame` too.
    pub debug_frame_counts: bool,
}

impl Tables {
    pub fn required(settings: &Settings) -> Option<Self> {
        let is_armv7 = settings.arch() == Some(Arch::Armv7);
        let (exidx, cfi) = match settings.unwind() {
            Unwind::None => return None,
            Unwind::Auto | Unwind::Exidx => (is_armv7, !is_armv7),
            Unwind::Cfi => (false, true),
            Unwind::Both => (is_armv7, true),
        };
        Some(Self { exidx, cfi, debug_frame_counts: is_armv7 })
    }

    fn check(&self, source: &FilePath, bytes: &[u8]) -> Result<Vec<Finding>> {
        let is_lto = |section: object::Section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_"));
        if bytes.starts_with(b"BC\xc0\xde") || object::File::parse(bytes)?.sections().any(is_lto) {
            let message = "with `-flto`, code is made at link time, so its unwind tables were not checked";
            return Ok(vec![Finding::warning(Code::NotEnforced, message).setting(Key::Unwind).fix("remove `-flto`")]);
        }
        let file = object::File::parse(bytes)?;
        let functions = function::all(&file);
        let index = self.exidx.then(|| exidx::Index::read(&file)).transpose()?;
        let frames = self.cfi.then(|| cfi::Frames::read(&file, self.debug_frame_counts)).transpose()?;

        let mut findings = Vec::new();
        for function in &functions {
            let exidx = index.as_ref().and_then(|index| index.gap(function, &functions));
            let cfi = frames.as_ref().filter(|frames| !frames.cover(function)).map(|_| "has no CFI".to_owned());
            let directives = [
                exidx.as_ref().map(|_| "`.fnstart`, `.save`, `.pad` and `.fnend`"),
                cfi.as_ref().map(|_| "`.cfi_startproc`, `.cfi_endproc` and a `.cfi_` line for each change of frame"),
            ];
            let directives: Vec<_> = directives.into_iter().flatten().collect();
            let gaps: Vec<_> = exidx.into_iter().chain(cfi).collect();
            if !gaps.is_empty() {
                let fix = match source.extension() {
                    "S" | "s" | "sx" => format!("describe its frame with {}", directives.join("; and with ")),
                    _ => "remove the flag that turns tables off; top-level `asm` needs directives of its own".into(),
                };
                let message = format!("`{}` in {source} {}", function.name, gaps.join(", and "));
                findings.push(
                    Finding::error(Code::UnwindMissing, message).setting(Key::Unwind).symbol(&function.name).fix(fix),
                );
            }
        }
        Ok(findings)
    }
}

impl Inspector for Tables {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        inspect::each(files, |source, bytes| self.check(source, bytes))
    }
}
