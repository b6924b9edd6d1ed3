//! What the watcher saw a program do that the device's system or CPU would not put up with.

use signal_hook::consts::{SIGBUS, SIGILL};

use super::preloaded::Incident;
use crate::binary::arm::{Mode, features};
use crate::engine::{Ending, Outcome};
use crate::model::{Arch, Cell, Code, Finding, Gap, Key, Run, Severity, units};

/// The `si_code` of a SIGBUS for an address that is not aligned.
const BUS_ADRALN: i64 = 1;

pub fn lost_tag(incident: &Incident) -> Option<Finding> {
    let Incident { call, value, backtrace, .. } = incident;
    if call.is_empty() {
        return None;
    }
    let message = format!("`{call}` got {value:#x}, which lacks the tag that Android puts in a block's top byte");
    let fix = "keep all 64 bits of a pointer; for an app that turns `allowNativeHeapPointerTagging` off, write `heap tags=#false`";
    Some(backtrace.blame(Finding::error(Code::AbiViolation, message).setting(Key::HeapTags).fix(fix)))
}

/// A program may have a way round a refusal, so it is an error only in a run that went wrong.
pub fn split_page(incident: &Incident, outcome: &Outcome, cell: &Cell, run: &Run) -> Option<Finding> {
    let Incident { call, value, backtrace, .. } = incident;
    if call.is_empty() {
        return None;
    }
    let has_ended_well = outcome.ending == Ending::Exit(run.exit.as_ref().map_or(0, |exit| exit.value));
    let has_printed = run.stdout.as_ref().is_none_or(|text| outcome.stdout.contains(&text.value));
    let severity = if has_ended_well && has_printed { Severity::Warning } else { Severity::Error };

    let page = cell.settings.number(Key::PageSize);
    let message = format!(
        "`{call}` was refused, as it got an address or offset that lies {} into a page of {}",
        units::size(value % page),
        units::size(page)
    );
    let finding = Finding::error(Code::PageAlignment, message).setting(Key::PageSize);
    Some(backtrace.blame(Finding { severity, ..finding.fix("ask `sysconf(_SC_PAGESIZE)`, and do not assume 4096") }))
}

pub fn misaligned_access(crash: &Incident, outcome: &Outcome) -> Option<Finding> {
    if outcome.ending != Ending::Signal(SIGBUS) || crash.reason != BUS_ADRALN {
        return None;
    }
    let message = format!("it used a misaligned address, which ends in {:#x}, and got SIGBUS", crash.value & 0xf);
    Some(
        Finding::error(Code::MisalignedAccess, message)
            .fix("copy such values with `memcpy`, and cast no pointer to a wider type"),
    )
}

/// A limit of qemu's is not the program's fault.
pub fn lacking_in_qemu(crash: &Incident, outcome: &Outcome, cell: &Cell) -> Option<Finding> {
    if outcome.ending != Ending::Signal(SIGILL) || cell.settings.arch() != Some(Arch::Arm64) {
        return None;
    }
    let features = cell.settings.cpu_features();
    let feature = features::needed(Mode::A64, crash.value as u32).into_iter().find(|own| features.contains(own))?;
    let message = format!("the run could not go on, as this qemu lacks `{feature}`, which the device has");

    let fix = format!("install a later qemu, or take the feature away with `-{feature}` in `cpu features`");
    Some(Finding::not_enforced(Gap::Unwatched, message).setting(Key::Cpu).fix(fix))
}
