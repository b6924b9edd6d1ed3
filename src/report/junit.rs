//! JUnit XML: a case for each cell, and one for each run of a cell that has several, or tests.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{caveats, findings, inert};
use crate::model::{CellReport, Finding, Gap, Kind, Named, Report, RunReport, RunStatus, Status};

const ONLY_AS_PROPOSED: &str = "it passed with the settings that `fit` proposes, and not with the manifest's";

pub fn xml(report: &Report) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("handheld");
    for cell in &report.cells {
        suite.add_test_case(case(cell));
        if cell.runs.len() > 1 || cell.runs.iter().any(|run| run.is_test) {
            suite.add_test_cases(cell.runs.iter().map(|run| run_case(cell, run)));
        }
    }

    // Without this case, a bad manifest or a failed step would look like a run with nothing wrong.
    if report.findings.iter().any(Finding::is_error) || report.interrupted {
        let mut case = TestCase::new("the build", failure(NonSuccessKind::Error, &report.findings));
        case.set_classname("handheld");
        suite.add_test_case(case);
    }

    let mut all = quick_junit::Report::new("handheld");
    Ok(all.add_test_suite(suite).to_string()?)
}

fn failure(kind: NonSuccessKind, all: &[Finding]) -> TestCaseStatus {
    let errors = all.iter().filter(|finding| finding.is_error());
    let first = errors.clone().next();
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(first.map_or("it was interrupted".into(), |first| inert(first.headline())));
    status.set_type(first.map_or("interrupted", |first| first.code.name())).set_description(findings::plainly(errors));
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    TestCaseStatus::skipped().set_message(inert(why)).clone()
}

fn run_case(cell: &CellReport, run: &RunReport) -> TestCase {
    let status = match run.status {
        RunStatus::Passed if cell.passed_as_proposed() => skipped(ONLY_AS_PROPOSED),
        RunStatus::Passed => TestCaseStatus::success(),
        RunStatus::NotRun => skipped(run.reason.as_deref().unwrap_or_default()),
        RunStatus::Failed => {
            let is_own = |finding: &&Finding| finding.is_error() && finding.run.as_ref() == Some(&run.name);
            let own: Vec<_> = cell.findings.iter().filter(is_own).cloned().collect();
            // A run that only repeats an inspection has no finding of its own.
            failure(NonSuccessKind::Failure, if own.is_empty() { &cell.findings } else { &own })
        }
    };
    let mut case = TestCase::new(inert(&format!("{}: {}", cell.target, run.name)), status);
    case.set_classname(&cell.device);
    case
}

fn case(cell: &CellReport) -> TestCase {
    let status = match cell.status {
        Status::Failed => failure(NonSuccessKind::Failure, &cell.findings),
        Status::Skipped => skipped(cell.reason.as_deref().unwrap_or_default()),
        _ if cell.passed_as_proposed() => skipped(ONLY_AS_PROPOSED),
        Status::Built if cell.kind == Kind::Program => {
            let why = cell.runs.iter().find_map(|run| run.reason.as_ref()).map(|why| format!(": {why}"));
            skipped(&format!("it was built, but not all of its checks were made{}", why.unwrap_or_default()))
        }
        Status::Built if cell.findings.iter().any(|finding| finding.gap == Some(Gap::Unread)) => {
            skipped("a part of it could not be read")
        }
        Status::Built | Status::Passed => TestCaseStatus::success(),
    };

    // GitLab shows the class, and not the suite.
    let mut case = TestCase::new(&cell.target, status);
    case.set_classname(&cell.device);

    let mut others = findings::plainly(cell.findings.iter().filter(|finding| !finding.is_error()));
    for (limit, why) in caveats::not_held(cell) {
        others += &inert(&format!("{} not held: {why}\n", limit.name()));
    }
    if !others.is_empty() {
        case.set_system_out(others);
    }
    case
}
