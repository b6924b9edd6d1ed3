//! The command line: one file for each command, and no logic.

mod answer;
mod build;
mod cache;
mod check;
mod clean;
mod compdb;
mod completions;
mod devices;
mod diagnose;
mod doctor;
mod fit;
mod flags;
mod graph;
mod help;
mod init;
mod inspect;
mod internal;
mod leaks;
mod matrix;
mod oldest;
mod options;
mod profile;
mod remote;
mod report;
mod reports;
mod run;
mod unwind;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::Value;

use crate::build::Project;
use crate::model::{Code, Finding, Findings};
use crate::report::{Reporter, Verbosity};
use answer::Answer;

/// Builds wasm, AOT and native code for every device in mobile.kdl, and runs each output under that device's limits
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    /// Start in this folder
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Global options")]
    directory: Option<PathBuf>,
    /// The manifest [default: the nearest mobile.kdl, here or above]
    #[arg(short, long, global = true, help_heading = "Global options")]
    file: Option<PathBuf>,
    /// Where outputs and the record of the last build go [default: out, beside the manifest]
    #[arg(long, value_name = "DIR", global = true, help_heading = "Global options")]
    out_dir: Option<PathBuf>,
    /// Print one JSON document on stdout, and nothing else
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Show no progress, and no warnings of compilers
    #[arg(short, long, global = true, help_heading = "Global options", conflicts_with = "verbose")]
    quiet: bool,
    /// Show each command that runs, as a line to paste into a shell, and why each limit was not held
    #[arg(short, long, global = true, help_heading = "Global options")]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    fn verbosity(&self) -> Verbosity {
        if self.quiet {
            Verbosity::Quiet
        } else if self.verbose {
            Verbosity::Commands
        } else {
            Verbosity::Normal
        }
    }
}

const AFTER_HELP: &str = "Example:
  handheld build --install-missing

Exit codes: 0 all well, 1 a build or a check failed, 2 bad manifest or usage, 3 a tool is missing, 130 interrupted";

#[derive(Subcommand)]
enum Command {
    Build(build::Build),
    Run(run::Run),
    Fit(fit::Fit),
    Leaks(leaks::Leaks),
    Profile(profile::ProfileCommand),
    Unwind(unwind::UnwindCommand),
    Inspect(inspect::Inspect),
    Oldest(oldest::Oldest),
    Diagnose(diagnose::Diagnose),
    Report(report::Merge),
    Matrix(matrix::Matrix),
    Flags(flags::Flags),
    Init(init::Init),
    Check(check::Check),
    Devices(devices::Devices),
    Doctor(doctor::Doctor),
    Graph(graph::Graph),
    Compdb(compdb::Compdb),
    Clean(clean::Clean),
    Cache(cache::Cache),
    Completions(completions::Completions),
    #[command(hide = true, subcommand)]
    Internal(internal::Internal),
}

fn usage(message: impl Into<String>) -> Findings {
    Finding::error(Code::BadInput, message).into()
}

/// This reads the raw arguments, so that a command line that cannot be parsed still gets its error as JSON.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

fn enter(folder: &Path) -> Result<(), Findings> {
    std::env::set_current_dir(folder).map_err(|error| usage(format!("cannot enter {}: {error}", folder.display())))
}

/// Runs handheld with this process's arguments.
pub fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).try_get_matches();
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && asks_for_json() => {
            return Answer::from(usage(error.to_string().trim_start_matches("error: ").trim_end())).print(true, None);
        }
        Err(error) if error.use_stderr() => error.exit(),
        // The help, or the version.
        Err(text) => return answer::exit_code(0, text.print()),
    };

    let entered = match &cli.directory {
        Some(folder) => enter(folder),
        None => Ok(()),
    };
    let project = entered.clone().and_then(|()| Project::locate(cli.file.as_deref()));
    let project = match &cli.out_dir {
        Some(folder) => project.and_then(|project| project.publishing_to(folder)),
        None => project,
    };
    let progress = &Reporter::new(cli.verbosity());
    let root = project.as_ref().ok().map(|project| project.locations.root.clone());
    // Their stdout goes into a file or a variable, where nobody would read an error.
    let is_document =
        matches!(cli.command, Command::Flags(_) | Command::Graph(_) | Command::Compdb(_) | Command::Matrix(_));

    let answer = match cli.command {
        Command::Internal(internal) => return internal.execute(),
        Command::Run(run) if !cli.json => return run.execute(project, progress),
        Command::Run(_) => Err(usage("`run` gives no report, so it takes no `--json`")),
        Command::Build(build) => Ok(build.execute(project, progress, cli.json)),
        Command::Fit(fit) => Ok(fit.execute(project, progress)),
        Command::Leaks(leaks) => Ok(leaks.execute(project, progress)),
        Command::Profile(profile) => profile.execute(project, progress, cli.json),
        Command::Unwind(unwind) => unwind.execute(project, progress),
        Command::Inspect(inspect) => project.and_then(|project| inspect.execute(&project)),
        Command::Oldest(oldest) => entered.and_then(|()| oldest.execute()),
        Command::Diagnose(diagnose) => project.and_then(|project| diagnose.execute(&project)),
        Command::Report(merge) => entered.map(|()| merge.execute(progress)),
        Command::Matrix(matrix) => project.and_then(|project| {
            matrix.execute(&project, [("-C", cli.directory), ("-f", cli.file), ("--out-dir", cli.out_dir)])
        }),
        Command::Completions(completions) => Ok(completions.execute()),
        Command::Flags(flags) => project.and_then(|project| flags.execute(&project)),
        Command::Init(init) => entered.and_then(|()| init.execute(cli.file)),
        Command::Check(check) => project.and_then(|project| check.execute(&project, progress)),
        Command::Devices(devices) => project.and_then(|project| devices.execute(&project)),
        Command::Doctor(doctor) => project.and_then(|project| doctor.execute(&project, progress)),
        Command::Graph(graph) => project.and_then(|project| graph.execute(&project, progress)),
        Command::Compdb(compdb) => project.and_then(|project| compdb.execute(&project, progress)),
        Command::Cache(cache) => project.and_then(|project| cache.execute(&project)),
        Command::Clean(clean) => project.and_then(|project| clean.execute(&project, progress)),
    };

    let answer = match answer {
        Ok(answer) => answer,
        Err(findings) if is_document => Answer::document(findings.into_iter().collect(), Value::Null, String::new()),
        Err(findings) => Answer::from(findings),
    };
    answer.print(cli.json, root.as_deref())
}
