//! `profile`: runs one program under a profiler, writes what it says to a recording, and reads recordings.

mod calls;
pub mod export;
mod loaded;
mod messages;
mod reading;
mod recording;
mod supervise;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

pub use reading::{Function, Profile};
pub use recording::{End, Header, LEAST_SIZE};

use crate::build::{self, Progress, Project, Ready, Request};
use crate::engine::{Ending, Outcome};

use crate::model::{Cell, Code, Finding, Findings, Named, ProfileMode, Report, Run, Variant, listing, unknown};
use crate::platform::emulator::Profiling;
use messages::Listener;
use recording::Writer;

pub struct Options {
    pub mode: ProfileMode,
    /// The name of a `run` block.
    pub run: Option<String>,
    pub max_size: u64,
    pub delay: Duration,
    pub duration: Option<Duration>,
    /// By default, the recording goes into the output folder.
    pub path: Option<PathBuf>,
}

fn refusal(message: impl Into<String>, fix: impl Into<String>) -> Findings {
    Finding::error(Code::BadInput, message).fix(fix).into()
}

/// Returns the report on the cell, and where the recording is. There is none if the build failed.
pub fn record(
    project: &Project,
    request: &Request,
    options: &Options,
    progress: &dyn Progress,
) -> Result<(Report, Option<PathBuf>), Findings> {
    match record_once(project, request, options, false, progress)? {
        Some(recorded) => Ok(recorded),
        None => Ok(record_once(project, request, options, true, progress)?.expect("a browser hands over to nothing")),
    }
}

/// Gives nothing, if the program turns out to need a page.
fn record_once(
    project: &Project,
    request: &Request,
    options: &Options,
    is_in_page: bool,
    progress: &dyn Progress,
) -> Result<Option<(Report, Option<PathBuf>)>, Findings> {
    let variant = if options.mode == ProfileMode::Trace { Variant::TRACED } else { Variant::SAMPLED };
    let run = match &build::cells(project, request)?[..] {
        [cell] if !cell.recipe.runs.is_empty() => choose_run(cell, variant, options)?,
        // The build says what is wrong with that.
        _ => 0,
    };
    let twin = |cell: &Cell| Some(if is_in_page { cell.in_page().twin(variant) } else { cell.twin(variant) });
    let (mut report, ready) = Ready::build(project, request, Some(&twin), progress)?;
    let Some(ready) = ready else { return Ok(Some((report, None))) };
    let cell = ready.cell();
    let profiling = ready.emulator().profiling(cell, ready.product(), &|file| ready.read(file))?;

    let folder = project.locations.root.join(&project.locations.out).join("_profiles");
    let usual = folder.join(format!("{}-{}.profile", cell.target.value, cell.device.value));
    let path = options.path.clone().unwrap_or(usual);
    progress.mention(&format!("profiling {}", cell.name()));
    let findings = run_and_write(&ready, run, profiling, options, &path)
        .map_err(|error| Finding::error(Code::ActionFailed, format!("cannot record {}: {error:#}", path.display())))?;
    let Some(findings) = findings else { return Ok(None) };
    report.interrupted = crate::engine::interrupt::requested();
    report.cells[0].add(findings);
    Ok(Some((report, Some(path))))
}

fn choose_run(cell: &Cell, variant: Variant, options: &Options) -> Result<usize, Findings> {
    if !super::has_twin(cell, Variant::SAMPLED) {
        return Err(refusal(
            "qemu cannot run it, so it cannot be profiled",
            "choose an ARM device, or one without a `triple`",
        ));
    }
    if !super::has_twin(cell, variant) {
        return Err(refusal("only C and C++ that is built here can be traced", "use `--mode sample`"));
    }
    let names = || cell.recipe.runs.iter().filter_map(|run| run.name.as_deref());
    match (&options.run, &cell.recipe.runs[..]) {
        (Some(name), _) => {
            names().position(|known| known == name).ok_or_else(|| unknown("run", name, names()).into_bad_input())
        }
        (None, [_]) => Ok(0),
        (None, _) => {
            Err(refusal("the target has several runs", format!("choose one of {} with `--run`", listing(names()))))
        }
    }
}

/// Returns what there is to say of the run, or nothing if the program needs a page.
fn run_and_write(
    ready: &Ready,
    index: usize,
    profiling: Profiling,
    options: &Options,
    path: &Path,
) -> Result<Option<Vec<Finding>>> {
    let cell = ready.cell();
    let run = &cell.recipe.runs[index];
    let Profiling { arch, names, needs_ticks, stops_at_until } = profiling;
    let mut findings = Vec::new();
    if names.as_ref().is_some_and(|names| !names.are_known()) {
        let finding = Finding::warning(Code::NotEnforced, "the module keeps no names, so its functions are numbered");
        findings.push(finding.fix("link it with `--profiling-funcs`, and give wasm-opt `-g`"));
    }

    if options.path.is_none() {
        std::fs::create_dir_all(path.parent().context("it has no folder")?)?;
    }
    let header = Header {
        mode: options.mode.name().into(),
        target: cell.target.value.clone(),
        device: cell.device.value.clone(),
        run: run.name.clone(),
        emulator: ready.emulator().name().into(),
    };

    let listener =
        Listener::new(Writer::create(path, &header, options.max_size)?, arch, names.unwrap_or_default(), options);
    let until = if stops_at_until { None } else { run.awaited_text() };
    let supervision = supervise::Supervision { mode: options.mode, needs_ticks, until };
    let (outcome, end) = supervise::run(ready, &ready.action(index), supervision, listener)?;
    if ready.emulator().observe(&outcome, cell, run).reached_for_page {
        return Ok(None);
    }
    findings.extend(how_it_ended(&outcome, end, run));
    Ok(Some(findings.into_iter().map(|finding| cell.review(finding)).collect()))
}

/// A profile gives no verdict, but one of a program that died early is not what was asked for.
fn how_it_ended(outcome: &Outcome, end: Option<End>, run: &Run) -> Option<Finding> {
    let expected = Ending::Exit(run.exit.as_ref().map_or(0, |exit| exit.value));
    let message = format!("{} {}", run.title(), outcome.ending);
    let finding = match end {
        None => Finding::error(Code::UnexpectedExit, format!("{message} before the profiler had started"))
            .fix("see whether `handheld build` passes"),
        Some(End::Exit) if outcome.ending != expected => {
            Finding::warning(Code::UnexpectedExit, message + "; the recording goes up to there")
        }
        Some(_) => return None,
    };
    // node prints this line because of the profiler, so it says nothing about the program.
    let printed = crate::platform::emulator::printed(outcome).replace("Waiting for the debugger to disconnect...", "");
    Some(finding.quoting(&printed))
}
