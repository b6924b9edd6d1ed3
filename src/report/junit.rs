//! JUnit XML: a case for each cell.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{findings, inert};
use crate::model::{CellReport, Finding, Kind, Named, Report, Status};

pub fn xml(report: &Report) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("handheld");
    suite.add_test_cases(report.cells.iter().map(case));
    // Or a bad manifest, or a failed step, would look like a run with nothing wrong.
    if report.findings.iter().any(Finding::is_error) || report.interrupted {
        let mut case = TestCase::new("the build", failure(NonSuccessKind::Error, &report.findings));
        case.set_classname("handheld");
        suite.add_test_case(case);
    }
    let mut all = quick_junit::Report::new("handheld");
    Ok(all.add_test_suite(suite).to_string()?)
}

fn failure(kind: NonSuccessKind, all: &[Finding]) -> TestCaseStatus {
    let (errors, mut status) = (all.iter().filter(|finding| finding.is_error()), TestCaseStatus::non_success(kind));
    let first = errors.clone().next();
    status.set_message(first.map_or("it was interrupted".into(), |first| inert(first.headline())));
    status.set_type(first.map_or("interrupted", |first| first.code.name())).set_description(findings::plainly(errors));
    status
}

fn case(cell: &CellReport) -> TestCase {
    let skipped = |why: &str| TestCaseStatus::skipped().set_message(inert(why)).clone();
    let status = match cell.status {
        Status::Failed => failure(NonSuccessKind::Failure, &cell.findings),
        Status::Skipped => skipped(cell.reason.as_deref().unwrap_or_default()),
        _ if cell.passed_as_proposed() => {
            skipped("it passed with the settings that `fit` proposes, and not with the manifest's")
        }
        Status::Built if cell.kind == Kind::Program => skipped("it was built, but its own bytes were not run"),
        Status::Built | Status::Passed => TestCaseStatus::success(),
    };
    // GitLab shows the class, and not the suite.
    let mut case = TestCase::new(&cell.target, status);
    case.set_classname(&cell.device);
    let others = findings::plainly(cell.findings.iter().filter(|finding| !finding.is_error()));
    if !others.is_empty() {
        case.set_system_out(others);
    }
    case
}
