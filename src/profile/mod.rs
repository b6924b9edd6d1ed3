//! `profile`: runs one program under a profiler, writes what it says to a recording, and reads recordings.

mod calls;
pub mod export;
mod loaded;
mod messages;
mod reading;
mod recording;
mod supervise;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

pub use reading::{Function, Profile};
pub use recording::{End, Header, LEAST_SIZE};

use crate::build::{self, Progress, Project, Ready, Request};
use crate::engine::{Ending, Outcome};
use crate::inspect::read_back;
use crate::inspect::wasm::Names;
use crate::model::{
    Cell, Code, Finding, Named, Platform, ProfileMode, Report, Run, Variant, is_module, listing, unknown,
};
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

fn refusal(message: impl Into<String>, fix: impl Into<String>) -> Box<Report> {
    Report::from(vec![Finding::error(Code::BadInput, message).fix(fix)]).into()
}

/// Returns the report on the cell, and where the recording is.
pub fn record(
    project: &Project,
    request: &Request,
    options: &Options,
    progress: &dyn Progress,
) -> Result<(Report, PathBuf), Box<Report>> {
    let cells = build::cells(project, request).map_err(Report::from)?;
    let run = match &cells[..] {
        [cell] if !cell.recipe.runs.is_empty() => choose_run(cell, options)?,
        // The build says what is wrong with that.
        _ => 0,
    };
    let variant = if options.mode == ProfileMode::Trace { Variant::Traced } else { Variant::Sampled };
    let mut ready = Ready::new(project, request, Some(&|cell| Some(cell.twin(variant))), progress)?;
    let (cell, out) = (ready.cell(), project.locations.root.join(&project.locations.out));
    if ready
        .product()
        .read_back
        .as_ref()
        .is_some_and(|file| ready.read(file).is_ok_and(|bytes| bytes == read_back::STATIC))
    {
        return Err(refusal(
            "a profiler cannot be loaded into a static program",
            "link it without `-static`, or try `--mode trace`",
        ));
    }
    let usual = out.join("_profiles").join(format!("{}-{}.profile", cell.target.value, cell.device.value));
    let path = options.path.clone().unwrap_or(usual);
    progress.mention(&format!("profiling {}", cell.name()));
    let findings = run_and_write(&ready, run, options, &path).map_err(|error| {
        Report::from(vec![Finding::error(Code::ActionFailed, format!("cannot record {}: {error:#}", path.display()))])
    })?;
    ready.report.interrupted = crate::engine::interrupt::requested();
    ready.report.cells[0].add(findings);
    Ok((ready.report, path))
}

fn choose_run(cell: &Cell, options: &Options) -> Result<usize, Box<Report>> {
    let is_c = cell.toolchain.may_be_c
        && !cell.recipe.is_prebuilt()
        && !matches!(cell.platform, Platform::Mono | Platform::Wasm);
    if options.mode == ProfileMode::Trace && !is_c {
        return Err(refusal("only C and C++ that is built here can be traced", "use `--mode sample`"));
    }
    if cell.platform == Platform::Native && cell.maker().settings.triple().is_some() {
        return Err(refusal("a program for a `triple` cannot be profiled under qemu", "choose a device without one"));
    }
    let names = || cell.recipe.runs.iter().filter_map(|run| run.name.as_deref());
    match (&options.run, &cell.recipe.runs[..]) {
        (Some(name), _) => names().position(|known| known == name).ok_or_else(|| {
            let problem = unknown("run", name, names());
            refusal(problem.message, problem.fix)
        }),
        (None, [_]) => Ok(0),
        (None, _) => {
            Err(refusal("the target has several runs", format!("choose one of {} with `--run`", listing(names()))))
        }
    }
}

/// Returns what there is to say of the run.
fn run_and_write(ready: &Ready, index: usize, options: &Options, path: &Path) -> Result<Vec<Finding>> {
    let (cell, product, run) = (ready.cell(), ready.product(), &ready.cell().recipe.runs[index]);
    let module = product.files.iter().find(|file| is_module(file)).map(|file| ready.read(file)).transpose()?;
    let named = product.named_module.as_ref().map(|file| ready.read(file)).transpose()?;
    let names = module.map(|module| Names::read(&module, named.as_deref())).transpose()?;
    let unnamed = names.as_ref().filter(|names| !names.are_known()).map(|_| {
        let finding = Finding::warning(Code::NotEnforced, "the module keeps no names, so its functions are numbered");
        finding.fix("link it with `--profiling-funcs`, and give wasm-opt `-g`")
    });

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
    let arch = cell.settings.arch().filter(|_| !cell.platform.is_wasm());
    let listener =
        Listener::new(Writer::create(path, &header, options.max_size)?, arch, names.unwrap_or_default(), options);
    // In wasm, the watcher stops the program itself.
    let until = run.awaited_text().filter(|_| !cell.platform.is_wasm());
    let job = supervise::Job { mode: options.mode, is_native: cell.platform == Platform::Native, until };
    let (outcome, end) = supervise::run(ready, &ready.action(index), job, listener)?;
    Ok(unnamed.into_iter().chain(how_it_ended(&outcome, end, run)).map(|finding| cell.review(finding)).collect())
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
    // node says so of the profiler.
    Some(finding.quoting(&crate::emulator::printed(outcome).replace("Waiting for the debugger to disconnect...", "")))
}
