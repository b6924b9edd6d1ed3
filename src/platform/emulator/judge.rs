//! Holds a run's ending to what the manifest expects, on any emulator.

use super::{Emulator, Observation, test_rules};
use crate::engine::{Ending, Outcome};
use crate::model::{Cell, Clause, Code, Finding, Gap, Named, Run, Until, units};

/// These came before any crash, and somewhere else.
const NOT_OF_THE_CRASH: [Code; 3] = [Code::HeapExhausted, Code::PageAlignment, Code::AbiViolation];

/// At most one error: the cause, and not what followed from it. A cause that the manifest allows does not excuse
/// the program from `expect`. `explained` are findings that a second look gave, which replace those of their code.
pub fn judge(
    emulator: &dyn Emulator,
    outcome: &Outcome,
    explained: &[Finding],
    cell: &Cell,
    run: &Run,
) -> Vec<Finding> {
    let mut findings = findings_of(emulator, outcome, explained, cell, run);
    for finding in &mut findings {
        finding.run = Some(run.label().into());
    }
    findings
}

fn findings_of(
    emulator: &dyn Emulator,
    outcome: &Outcome,
    explained: &[Finding],
    cell: &Cell,
    run: &Run,
) -> Vec<Finding> {
    if let Ending::Error(_) = outcome.ending {
        return vec![cell.review(Finding::error(Code::ActionFailed, format!("{} {}", run.title(), outcome.ending)))];
    }

    let seen = emulator.observe(outcome, cell, run);
    let mut candidates = causes(&seen, explained, cell);
    if let Some(why) = &seen.not_run {
        candidates.push(why.clone());
    } else {
        candidates.extend(unmet(emulator, outcome, &seen, cell, run));
        candidates.extend(coverage(&seen, run));
    }

    let mut findings = Vec::new();
    for mut finding in candidates {
        if findings.iter().any(Finding::is_error) {
            break;
        }
        if finding.is_error() && finding.symbol.is_none() && !NOT_OF_THE_CRASH.contains(&finding.code) {
            finding = seen.backtrace.blame(finding);
        }
        if run.name.is_some() {
            finding.message = format!("in {}, {}", run.title(), finding.message);
        }
        if finding.is_error() {
            finding = finding.quoting(&emulator.worth_quoting(printed(outcome)));
        }
        findings.push(cell.review(finding));
    }

    if (seen.is_blind || seen.was_cut_short) && !findings.iter().any(Finding::is_error) {
        let why = if seen.is_blind { "its watcher saw nothing of it" } else { "it was cut short" };
        let finding = Finding::error(Code::ActionFailed, format!("{} cannot pass, as {why}", run.title()));
        findings.push(cell.review(finding.fix("mend what the `allow` lets through")));
    }
    findings
}

/// Merges the causes that the emulator saw with those that a second look gave.
fn causes(seen: &Observation, explained: &[Finding], cell: &Cell) -> Vec<Finding> {
    let mut causes = Vec::new();

    // What a limit that was seen to break did to the program is no news.
    let has_broken = seen.usage.asked.is_some() && !cell.copes_with_refusal();
    if !has_broken {
        let is_new = |finding: &&Finding| seen.causes.iter().all(|cause| cause.code != finding.code);
        causes.extend(explained.iter().filter(is_new).cloned());
    }
    for cause in &seen.causes {
        let better = explained.iter().find(|better| better.code == cause.code);
        causes.push(better.unwrap_or(cause).clone());
    }

    causes.dedup_by(|later, earlier| later.is_error() && later.code == earlier.code && later.symbol == earlier.symbol);
    causes
}

fn unmet(emulator: &dyn Emulator, outcome: &Outcome, seen: &Observation, cell: &Cell, run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (expected, place) = run.exit.as_ref().map_or((0, &run.place), |exit| (exit.value, &exit.place));
    let in_a_run = |text: String| if run.name.is_some() { text } else { format!("run \"main\" {{ {text}; }}") };

    if seen.ending == Ending::TimedOut {
        let limit = super::timeout(emulator.default_timeout(), cell, run);
        let mut longer = in_a_run(format!("timeout \"{}\"", units::duration(limit * 2)));
        if let Some(tests) = &cell.recipe.tests
            && run.test.is_some()
        {
            longer = format!("tests \"{}\" {{ {longer}; }}", tests.framework.value.name());
        }
        let (awaited, or_stop) = match &run.until {
            Some(until) => (format!(", short of {}", goal(&until.value)), ""),
            None if run.test.is_some() => (String::new(), ""),
            None => (String::new(), "; if it never exits, stop it with `until`"),
        };
        findings.push(
            Finding::error(
                Code::Timeout,
                format!("the program was still running after {}{awaited}", units::duration(limit)),
            )
            .setting(Clause::Timeout)
            .fix(format!("if it is slow rather than stuck, write `{longer}`{or_stop}"))
            .at(run.timeout.as_ref().map_or(&run.place, |timeout| &timeout.place)),
        );
    }

    if let Some(rules) = &run.test {
        findings.extend(test_rules::unmet(rules, outcome, seen, run));
    } else if seen.ending != Ending::Exit(expected) {
        let fix = match seen.ending {
            Ending::Exit(code) if run.until.is_none() => {
                format!("mend the program, or write `{}`", in_a_run(format!("expect exit={code}")))
            }
            _ => "watch it with `handheld run`".into(),
        };
        let message = format!("the program {}, where exit code {expected} was expected", seen.ending);
        findings.push(Finding::error(Code::UnexpectedExit, message).setting(Clause::ExpectExit).fix(fix).at(place));
    }

    if let Some(until) = &run.until
        && !seen.stopped
    {
        let code = if let Until::Stdout(_) = until.value { Code::UnexpectedOutput } else { Code::UnexpectedExit };
        let finding = Finding::error(code, format!("the program ended short of {}", goal(&until.value)));
        findings.push(finding.setting(Clause::Until).fix("mend the program, or remove `until`").at(&until.place));
    }

    if let Some(text) = &run.stdout
        && !outcome.stdout.contains(&text.value)
    {
        let searched = if outcome.truncated { "the first and last 4MiB of stdout do" } else { "stdout does" };
        let fix = if outcome.stderr.contains(&text.value) {
            "it went to stderr; print it to stdout"
        } else {
            "mend the program, or change `expect stdout`"
        };
        let message = format!("{searched} not contain {:?}", text.value);
        findings.push(
            Finding::error(Code::UnexpectedOutput, message).setting(Clause::ExpectStdout).fix(fix).at(&text.place),
        );
    }
    findings
}

fn goal(until: &Until) -> String {
    match until {
        Until::Frames(frames) => format!("frame {frames}"),
        Until::Stdout(text) => format!("printing {text:?}"),
    }
}

/// A program that loses a little each frame passes any run that is short enough.
fn coverage(seen: &Observation, run: &Run) -> Option<Finding> {
    if !seen.stopped {
        return None;
    }
    let until = run.until.as_ref()?;
    let message =
        format!("the limits were held only up to {}; `handheld leaks` shows what keeps growing", goal(&until.value));
    let note = Finding::note(Code::NotEnforced, message).setting(Clause::Until).at(&until.place);
    Some(Finding { gap: Some(Gap::BlindSpot), ..note })
}

/// qemu's own line about a signal says nothing new, and speaks of a core dump that there is not.
pub fn printed(outcome: &Outcome) -> String {
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines().filter(|line| !line.starts_with("qemu: uncaught")));
    lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}
