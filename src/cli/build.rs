use std::path::{Path, PathBuf};

use clap::Args;
use globset::{Glob, GlobMatcher};
use serde_json::Value;

use super::options::{Cells, Execution, named};
use super::reports::{self, Reports};
use super::{Answer, usage};
use crate::build::plan::{Goal, RunChoice};
use crate::build::{self, Baseline, Judging, Options, Progress, Project, Request};
use crate::engine::Policy;
use crate::model::{Findings, Limit, Report};
use crate::report::{Reporter, Verbosity, json, saved, text, trace};
use crate::task::pictures;

/// Build targets for devices, and run each output on an emulator
#[derive(Args)]
#[command(after_help = "Examples:
  handheld build
  handheld build game -d tag:ios -d '!ipad-2' --set heap.max=64MiB
  handheld build --watch")]
pub struct Build {
    #[command(flatten)]
    cells: Cells,
    /// Build and inspect, but run nothing
    #[arg(long)]
    no_validate: bool,
    /// Run only the runs and tests whose names match
    #[arg(long = "run", value_name = "GLOB", value_parser = glob, conflicts_with = "no_validate")]
    runs: Vec<GlobMatcher>,
    /// Run each of them N times, whatever the cache holds, and find those that only sometimes pass
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000), conflicts_with = "no_validate")]
    repeat: Option<u16>,
    /// Fail every program that did not run and pass
    #[arg(long)]
    require_passed: bool,
    /// Fail every program to which one of these limits applies and was not held
    #[arg(long, value_name = "LIMIT", value_delimiter = ',', value_parser = named::<Limit>())]
    require_held: Vec<Limit>,
    /// Start nothing more after the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Run every action again, whatever the cache holds
    #[arg(long)]
    rerun: bool,
    /// Keep each screenshot that is unlike its `like` as the new picture, and build again
    #[arg(long, conflicts_with_all = ["no_validate", "dry_run"])]
    accept_pictures: bool,
    /// Build and validate again after each change to anything that the build looked at, until Ctrl-C
    #[arg(short, long, conflicts_with_all = ["dry_run", "rerun", "accept_pictures"])]
    watch: bool,
    /// Say what would run and why, and change nothing
    #[arg(short = 'n', long)]
    #[arg(conflicts_with_all = ["install_missing", "require_passed", "require_held", "trace", "json_report", "html", "junit"])]
    dry_run: bool,
    /// Say why each action ran: which input, flag or tool changed
    #[arg(long)]
    explain: bool,
    /// Write a timeline that Perfetto or chrome://tracing opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Compare sizes, peak heaps and instructions with an earlier JSON report, and hold them to `budget increase`
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    reports: Reports,
}

fn glob(text: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(Glob::new(text)?.compile_matcher())
}

impl Build {
    pub(super) fn execute(self, project: Result<Project, Findings>, progress: &Reporter, as_json: bool) -> Answer {
        if self.baseline.as_deref().is_some_and(|baseline| self.reports.would_replace(baseline)) {
            return usage("the report would replace the baseline, and a build that failed would then pass").into();
        }

        let root = reports::root_of(&project);
        let built = project.and_then(|project| {
            let options = self.options(as_json)?;
            if self.watch {
                return self.build_after_each_change(&project, &options, progress.verbosity, as_json);
            }
            let request = self.request()?;
            let mut report = build::build(&project, &request, &options, progress)?;
            if self.accept_pictures && !report.interrupted && pictures::accept(&project, &report, progress)? {
                report = build::build(&project, &request, &options, progress)?;
                pictures::blame_chance(&mut report);
            }
            Ok(self.answer(report, &root, progress.verbosity, as_json))
        });
        built.unwrap_or_else(|findings| self.answer(findings.into(), &root, progress.verbosity, as_json))
    }

    fn request(&self) -> Result<Request, Findings> {
        let runs = RunChoice { patterns: self.runs.clone(), repeat: self.repeat };
        Ok(Request { runs, ..self.execution.request(self.cells.selection()?)? })
    }

    fn options(&self, as_json: bool) -> Result<Options, Findings> {
        let explain = self.explain || self.dry_run;
        Ok(Options {
            goal: if self.no_validate { Goal::Inspect } else { Goal::Validate },
            policy: Policy { rerun: self.rerun, dry_run: self.dry_run, fail_fast: self.fail_fast, explain },
            judging: Judging {
                require_passed: self.require_passed,
                require_held: self.require_held.clone(),
                in_detail: as_json || self.trace.is_some() || self.reports.needs_detail(),
                baseline: self.baseline.as_deref().map(saved::read).transpose()?.map(Baseline::from),
            },
        })
    }

    /// Prints the answer of each build but one that is interrupted, which it returns.
    fn build_after_each_change(
        &self,
        project: &Project,
        options: &Options,
        verbosity: Verbosity,
        as_json: bool,
    ) -> Result<Answer, Findings> {
        let root = &project.locations.root;
        let reports: Vec<_> = self.reports.files().chain(self.trace.as_deref()).collect();
        loop {
            let progress = Reporter::new(verbosity);
            let request = self.request()?;
            let (report, watchlist) = build::build_and_list(project, &request, options, &reports, &progress)?;
            let answer = self.answer(report, root, verbosity, as_json);
            if answer.report.interrupted {
                return Ok(answer);
            }
            answer.print(as_json, Some(root));

            progress.mention("waiting for a change; Ctrl-C ends it");
            match watchlist.wait().map_err(|error| usage(format!("cannot wait for a change: {error}")))? {
                Some(path) => progress.mention(&format!("{} has changed", path.display())),
                None => return Ok(Answer { report: Report::from(Vec::new()), is_silent: true, ..Answer::default() }),
            }
        }
    }

    /// Writes the reports that were asked for, too.
    fn answer(&self, mut report: Report, root: &Path, verbosity: Verbosity, as_json: bool) -> Answer {
        report.is_explained = self.explain || self.dry_run;
        reports::save(&mut report, self.trace.as_deref(), |report| Ok(trace::json(&report.activity).to_string()));
        if !self.dry_run {
            self.reports.write("build", &mut report, root);
        }

        let aside = if verbosity == Verbosity::Quiet { String::new() } else { text::remarks(&report) };
        // With a hundred thousand outputs, making the form that nobody reads would take longer than the build.
        let json = if as_json { json::build(&report) } else { Value::Null };
        Answer { json, text: text::build(&report, self.dry_run, verbosity), aside, report, ..Answer::default() }
    }
}
