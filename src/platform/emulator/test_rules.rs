//! Holds a test's ending to the rules of its suite, which are CTest's or a part of those.

use super::{Observation, printed};
use crate::engine::{Ending, Outcome};
use crate::model::{Clause, Code, Finding, Run, TestRules};

fn exit_code(seen: &Observation) -> Option<i32> {
    match seen.ending {
        Ending::Exit(code) if !seen.has_trapped => Some(code),
        _ => None,
    }
}

fn all_output(outcome: &Outcome) -> String {
    format!("{}{}", outcome.stdout, outcome.stderr)
}

/// Whether a test has said that it does not apply.
pub fn was_skipped(outcome: &Outcome, seen: &Observation, run: &Run) -> bool {
    let (Some(rules), Some(code)) = (&run.test, exit_code(seen)) else { return false };
    rules.skip_code == Some(code) || rules.skip.iter().any(|pattern| pattern.is_match(&all_output(outcome)))
}

/// For a test that has not run out of time.
pub(super) fn unmet(rules: &TestRules, outcome: &Outcome, seen: &Observation, run: &Run) -> Option<Finding> {
    let error = |code, message: String| {
        Some(Finding::error(code, message).setting(Clause::Tests).fix("mend the program or the test").at(&run.place))
    };
    let Some(code) = exit_code(seen) else {
        let how = if seen.has_trapped { "trapped".into() } else { seen.ending.to_string() };
        return error(Code::UnexpectedExit, format!("the program {how}"));
    };
    if was_skipped(outcome, seen, run) {
        return None;
    }

    let output = all_output(outcome);
    let in_words = |pattern: &str| pattern.trim_start_matches("(?s)").to_owned();
    let failure = if code != 0 && !rules.ignores_exit {
        error(Code::UnexpectedExit, format!("the program exited with {code}"))
    } else if let Some(found) = rules.fail.iter().find(|pattern| pattern.is_match(&output)) {
        error(Code::UnexpectedOutput, format!("its output matches `{}`, which means failure", in_words(found.as_str())))
    } else if !rules.pass.is_empty() && !rules.pass.iter().any(|pattern| pattern.is_match(&output)) {
        let what = if printed(outcome).is_empty() { "it printed nothing, and so no" } else { "its output has no" };
        error(Code::UnexpectedOutput, format!("{what} match for `{}`", in_words(rules.pass[0].as_str())))
    } else {
        None
    };

    match (failure, rules.will_fail) {
        (failure, false) => failure,
        (Some(_), true) => None,
        (None, true) => error(Code::UnexpectedExit, "the program succeeded, but the test has `WILL_FAIL`".into()),
    }
}
