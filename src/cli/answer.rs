//! What a command has to say, and where each part of it goes.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use serde_json::Value;

use crate::model::{Finding, Report};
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
        Self { aside: text::findings(&report), report, json, text, is_document: true }
    }

    /// `root` is the manifest's folder. A reader that has gone away is no reason to change the exit code.
    pub fn print(self, as_json: bool, root: Option<&Path>) -> ExitCode {
        let annotations = github::annotations(&self.report, root);
        let (text, aside) = match (as_json, self.is_document) {
            (true, _) => (json::text(&json::document(&self.report, self.json)), for_log(&self.aside) + &annotations),
            (false, true) => (self.text, for_log(&self.aside) + &annotations),
            (false, false) => (for_log(&self.text) + &annotations, for_log(&self.aside)),
        };
        let _ = anstream::stderr().write_all(aside.as_bytes());
        let _ = match as_json || self.is_document {
            true => std::io::stdout().write_all(text.as_bytes()),
            false => anstream::stdout().write_all(text.as_bytes()),
        };
        self.report.exit_code().into()
    }
}

impl From<Vec<Finding>> for Answer {
    fn from(findings: Vec<Finding>) -> Self {
        Self::new(findings, Value::Null, "")
    }
}
