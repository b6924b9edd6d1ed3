//! The command line: one file for each command, and no logic.

mod build;
mod cache;
mod check;
mod clean;
mod compdb;
mod devices;
mod diagnose;
mod doctor;
mod fit;
mod flags;
mod graph;
mod init;
mod inspect;
mod internal;
mod leaks;
mod options;
mod profile;
mod run;
mod unwind;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::Value;

use crate::build::Project;
use crate::model::{Code, Finding, Report};
use crate::report::{json, text};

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
    /// Print one JSON document on stdout, and nothing else
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    command: Command,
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
    Diagnose(diagnose::Diagnose),
    Flags(flags::Flags),
    Init(init::Init),
    Check(check::Check),
    Devices(devices::Devices),
    Doctor(doctor::Doctor),
    Graph(graph::Graph),
    Compdb(compdb::Compdb),
    Clean(clean::Clean),
    Cache(cache::Cache),
    #[command(hide = true, subcommand)]
    Internal(internal::Internal),
}

/// What a command has to say, in both forms.
struct Answer {
    report: Report,
    /// The fields that this command adds to the JSON document.
    json: Value,
    text: String,
    /// For stderr.
    aside: String,
}

impl Answer {
    /// `text` follows the findings.
    fn new(findings: Vec<Finding>, json: Value, text: &str) -> Self {
        let report = Report::from(findings);
        let findings = text::findings(&report);
        let gap = if findings.is_empty() || text.is_empty() { "" } else { "\n" };
        Self { text: format!("{findings}{gap}{text}"), report, json, aside: String::new() }
    }

    /// `text` is for another program to read, so the findings go to stderr.
    fn document(findings: Vec<Finding>, json: Value, text: String) -> Self {
        let report = Report::from(findings);
        Self { aside: text::findings(&report), report, json, text }
    }

    /// A reader that has gone away is no reason to change the exit code.
    fn print(self, as_json: bool) -> ExitCode {
        let _ = anstream::stderr().write_all(self.aside.as_bytes());
        let _ = match as_json {
            true => std::io::stdout().write_all(format!("{:#}\n", json::document(&self.report, self.json)).as_bytes()),
            false => anstream::stdout().write_all(self.text.as_bytes()),
        };
        self.report.exit_code().into()
    }
}

impl From<Vec<Finding>> for Answer {
    fn from(findings: Vec<Finding>) -> Self {
        Self::new(findings, Value::Null, "")
    }
}

fn usage(message: impl Into<String>) -> Vec<Finding> {
    vec![Finding::error(Code::BadInput, message)]
}

/// Runs handheld with this process's arguments.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr() && std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") =>
        {
            return Answer::from(usage(error.to_string().trim_start_matches("error: ").trim_end())).print(true);
        }
        Err(error) => error.exit(),
    };
    let enter = |folder: &PathBuf| {
        std::env::set_current_dir(folder).map_err(|error| usage(format!("cannot enter {}: {error}", folder.display())))
    };
    let entered = cli.directory.as_ref().map_or(Ok(()), enter);
    let project = entered.clone().and_then(|()| Project::locate(cli.file.as_deref()));
    let answer = match cli.command {
        Command::Internal(internal) => return internal.execute(),
        Command::Run(run) if !cli.json => return run.execute(project),
        Command::Run(_) => Err(usage("`run` gives no report, so it takes no `--json`")),
        Command::Build(build) => Ok(build.execute(project, cli.json)),
        Command::Fit(fit) => Ok(fit.execute(project)),
        Command::Leaks(leaks) => Ok(leaks.execute(project)),
        Command::Profile(profile) => profile.execute(project, cli.json),
        Command::Unwind(unwind) => unwind.execute(project),
        Command::Inspect(inspect) => project.and_then(|project| inspect.execute(&project)),
        Command::Diagnose(diagnose) => project.and_then(|project| diagnose.execute(&project)),
        Command::Flags(flags) => project.and_then(|project| flags.execute(&project)),
        Command::Init(init) => entered.and_then(|()| init.execute(cli.file)),
        Command::Check(check) => project.and_then(|project| check.execute(&project)),
        Command::Devices(devices) => project.and_then(|project| devices.execute(&project)),
        Command::Doctor(doctor) => project.and_then(|project| doctor.execute(&project)),
        Command::Graph(graph) => project.and_then(|project| graph.execute(&project)),
        Command::Compdb(compdb) => project.and_then(|project| compdb.execute(&project)),
        Command::Cache(cache) => project.and_then(|project| cache.execute(&project)),
        Command::Clean(clean) => project.and_then(|project| clean.execute(&project)),
    };
    answer.unwrap_or_else(Answer::from).print(cli.json)
}
