//! Holds a run's ending to what the manifest expects, on any emulator.

use super::Emulator;
use crate::engine::{Ending, Outcome};
use crate::model::{Cell, Code, Finding, Run, units};

/// At most one error: the cause, and not what followed from it. A cause that the manifest allows does not excuse
/// the program from `expect`.
pub fn judge(
    emulator: &dyn Emulator,
    outcome: &Outcome,
    explained: &[Finding],
    cell: &Cell,
    run: &Run,
) -> Vec<Finding> {
    if let Ending::Error(_) = outcome.ending {
        return vec![cell.review(Finding::error(Code::ActionFailed, format!("{} {}", run.title(), outcome.ending)))];
    }
    let best = |cause: Finding| explained.iter().find(|better| better.code == cause.code).cloned().unwrap_or(cause);
    let mut causes = emulator.causes(outcome, cell);
    causes.dedup_by(|later, earlier| later.is_error() && later.code == earlier.code);
    let candidates = causes.into_iter().map(best).chain(unmet(emulator, outcome, run));
    let mut findings: Vec<Finding> = Vec::new();
    for mut finding in candidates {
        if findings.iter().any(|earlier| earlier.is_error()) {
            break;
        }
        if let Some(name) = &run.name {
            finding.message = format!("in run \"{name}\", {}", finding.message);
        }
        if finding.is_error() {
            finding = finding.quoting(&emulator.worth_quoting(printed(outcome)));
        }
        findings.push(cell.review(finding));
    }
    findings
}

fn unmet(emulator: &dyn Emulator, outcome: &Outcome, run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (expected, place) = run.exit.as_ref().map_or((0, &run.place), |exit| (exit.value, &exit.place));
    let in_a_run = |text: String| if run.name.is_some() { text } else { format!("run \"main\" {{ {text}; }}") };
    if outcome.ending == Ending::TimedOut {
        let limit = super::timeout(emulator, run);
        let longer = in_a_run(format!("timeout \"{}\"", units::duration(limit * 2)));
        findings.push(
            Finding::error(Code::Timeout, format!("the program was still running after {}", units::duration(limit)))
                .setting("timeout")
                .fix(format!("if it is slow rather than stuck, write `{longer}`"))
                .at(run.timeout.as_ref().map_or(&run.place, |timeout| &timeout.place)),
        );
    }
    if outcome.ending != Ending::Exit(expected) {
        let fix = match outcome.ending {
            Ending::Exit(code) => format!("mend the program, or write `{}`", in_a_run(format!("expect exit={code}"))),
            _ => "watch it with `handheld run`".into(),
        };
        let message = format!("the program {}, where exit code {expected} was expected", outcome.ending);
        findings.push(Finding::error(Code::UnexpectedExit, message).setting("expect.exit").fix(fix).at(place));
    }
    if let Some(text) = run.stdout.as_ref().filter(|text| !outcome.stdout.contains(&text.value)) {
        let searched = if outcome.truncated { "the first and last 4MiB of stdout do" } else { "stdout does" };
        let fix = match outcome.stderr.contains(&text.value) {
            true => "it went to stderr; print it to stdout",
            false => "mend the program, or change `expect stdout`",
        };
        let message = format!("{searched} not contain {:?}", text.value);
        findings
            .push(Finding::error(Code::UnexpectedOutput, message).setting("expect.stdout").fix(fix).at(&text.place));
    }
    findings
}

/// qemu's own line about a signal says nothing new, and speaks of a core dump that there is not.
pub(super) fn printed(outcome: &Outcome) -> String {
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines().filter(|line| !line.starts_with("qemu: uncaught")));
    lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}
