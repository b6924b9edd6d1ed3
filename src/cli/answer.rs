//! What a command has to say, and where each part of it goes.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use serde_json::Value;

use crate::model::{Finding, Findings, Report};
use crate::report::{for_log, github, json, text};

#[derive(Default)]
pub struct Answer {
    pub report: Report,
    /// The fields that this command adds to the JSON document.
    pub json: Value,
    pub text: String,
    /// For stderr.
    pub aside: String,
    /// Whether `text` is for another program to read.
    pub is_document: bool,
    /// Whether all has been said already, and only the exit code is left.
    pub is_silent: bool,
}

impl Answer {
    /// `text` follows the findings.
    pub fn new(findings: Vec<Finding>, json: Value, text: &str) -> Self {
        let report = Report::from(findings);
        let findings = text::findings(&report);
        let gap = if findings.is_empty() || text.is_empty() { "" } else { "\n" };
        Self { text: format!("{findings}{gap}{text}"), report, json, ..Self::default() }
    }

    /// The findings go to stderr.
    pub fn document(findings: Vec<Finding>, json: Value, text: String) -> Self {
        let report = Report::from(findings);
        Self { aside: text::findings(&report), report, json, text, is_document: true, is_silent: false }
    }

    /// For a command whose JSON document is that of a build.
    pub fn of_report(report: Report, text: String) -> Self {
        Self { json: json::build(&report), text, report, ..Self::default() }
    }

    /// `root` is the manifest's folder.
    pub fn print(self, as_json: bool, root: Option<&Path>) -> ExitCode {
        if self.is_silent {
            return self.report.exit_code().into();
        }
        let annotations = github::annotations(&self.report, root);
        let mut aside = for_log(&self.aside);
        let is_for_program = as_json || self.is_document;
        let text = if as_json {
            json::text(&json::document(&self.report, self.json))
        } else if self.is_document {
            self.text
        } else {
            for_log(&self.text) + &annotations
        };
        if is_for_program {
            aside += &annotations;
        }

        let _ = anstream::stderr().write_all(aside.as_bytes());
        let written =
            if is_for_program { write_all(io::stdout(), &text) } else { write_all(anstream::stdout(), &text) };
        exit_code(self.report.exit_code(), written)
    }
}

impl From<Findings> for Answer {
    fn from(findings: Findings) -> Self {
        Self::new(findings.into_iter().collect(), Value::Null, "")
    }
}

fn write_all(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// Results that could not be written fail a command. A reader that has gone away, as `head` does, wanted no more.
pub fn exit_code(usual: u8, written: io::Result<()>) -> ExitCode {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            let _ = writeln!(io::stderr(), "error: cannot write to stdout: {error}");
            usual.max(1).into()
        }
        _ => usual.into(),
    }
}
