//! How a check ended, and the one function that makes a status of all of a cell's checks. Nothing else gives a pass.

use crate::model::{Finding, Status};

/// How one check ended, together with any twin that it needs.
#[derive(Clone, Debug)]
pub enum Evidence {
    Passed,
    /// With its errors.
    Failed(Vec<Finding>),
    NotRun(Reason),
}

/// Why a check has no answer.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The device cannot take the cell, or the build stopped before it got that far.
    Skipped(String),
    /// Something that it needs was not made, or was refused by a check that comes first.
    Blocked,
    /// The cell is whole, but the check was not asked for, could not be made here, or could not be finished.
    Unanswered(String),
    /// It is a run that was left out, or that does not apply. That matters only where no other has passed.
    Excused(String),
}

impl Reason {
    pub fn text(&self) -> &str {
        match self {
            Self::Skipped(why) | Self::Unanswered(why) | Self::Excused(why) => why,
            Self::Blocked => "what it needs was not built, or was refused",
        }
    }
}

/// A check's evidence, and the warnings and notes that it gave on the way.
#[derive(Clone)]
pub struct Checked {
    pub evidence: Evidence,
    pub remarks: Vec<Finding>,
}

impl Checked {
    /// For a check that came to its end.
    pub fn ended(findings: Vec<Finding>) -> Self {
        let (errors, remarks): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_error);
        Self { evidence: if errors.is_empty() { Evidence::Passed } else { Evidence::Failed(errors) }, remarks }
    }

    pub fn not_run(reason: Reason) -> Self {
        Self { evidence: Evidence::NotRun(reason), remarks: Vec::new() }
    }

    /// For a check of which a part has no answer. An error in the rest still fails it.
    pub fn incomplete(findings: Vec<Finding>, reason: Reason) -> Self {
        let mut checked = Self::ended(findings);
        if let Evidence::Passed = checked.evidence {
            checked.evidence = Evidence::NotRun(reason);
        }
        checked
    }

    fn errors(&self) -> &[Finding] {
        if let Evidence::Failed(errors) = &self.evidence { errors } else { &[] }
    }

    /// Its errors, and then its remarks.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.errors().iter().chain(&self.remarks)
    }
}

#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub status: Status,
    /// Why it is neither passed nor failed by an error of its own.
    pub reason: Option<String>,
}

/// `checks` are all but the runs: building, publishing and the inspections, its libraries' too.
pub fn fold(checks: &[&Evidence], runs: &[&Evidence]) -> Verdict {
    let (mut skipped, mut blocked, mut unanswered, mut excused) = (None, None, None, None);
    for evidence in checks.iter().chain(runs) {
        match evidence {
            Evidence::Passed => {}
            Evidence::Failed(_) => return Verdict { status: Status::Failed, reason: None },
            Evidence::NotRun(reason @ Reason::Skipped(_)) => skipped = skipped.or(Some(reason)),
            Evidence::NotRun(reason @ Reason::Blocked) => blocked = blocked.or(Some(reason)),
            Evidence::NotRun(reason @ Reason::Unanswered(_)) => unanswered = unanswered.or(Some(reason)),
            Evidence::NotRun(reason @ Reason::Excused(_)) => excused = excused.or(Some(reason)),
        }
    }

    let (status, reason) = if skipped.is_some() {
        (Status::Skipped, skipped)
    } else if blocked.is_some() {
        // Nothing failed and nothing stopped the build, so the work was lost.
        (Status::Failed, blocked)
    } else if unanswered.is_some() || !runs.iter().any(|run| matches!(run, Evidence::Passed)) {
        (Status::Built, unanswered.or(excused))
    } else {
        (Status::Passed, None)
    };
    Verdict { status, reason: reason.map(|reason| reason.text().into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Code;

    /// Each with the status that it gives where all else has passed, from the weakest to the strongest.
    fn kinds() -> [(Evidence, Status); 5] {
        [
            (Evidence::Passed, Status::Passed),
            (Evidence::NotRun(Reason::Unanswered("no twin".into())), Status::Built),
            (Evidence::NotRun(Reason::Blocked), Status::Failed),
            (Evidence::NotRun(Reason::Skipped("interrupted".into())), Status::Skipped),
            (Evidence::Failed(vec![Finding::error(Code::Timeout, "too slow")]), Status::Failed),
        ]
    }

    #[test]
    fn the_strongest_evidence_decides_wherever_it_stands() {
        let kinds = kinds();
        for number in 0..kinds.len().pow(4) {
            let picks = [0, 1, 2, 3].map(|digit| number / kinds.len().pow(digit) % kinds.len());
            let evidence = picks.map(|pick| &kinds[pick].0);
            let expected = kinds[picks.into_iter().max().unwrap()].1;
            assert_eq!(fold(&evidence[..2], &evidence[2..]).status, expected, "{evidence:?}");
        }
    }

    #[test]
    fn there_is_no_pass_without_a_run() {
        assert_eq!(fold(&[], &[]).status, Status::Built);
        assert_eq!(fold(&[&Evidence::Passed], &[]).status, Status::Built);

        let excused = Evidence::NotRun(Reason::Excused("skipped".into()));
        assert_eq!(fold(&[&Evidence::Passed], &[&excused]).status, Status::Built);
        assert_eq!(fold(&[], &[&excused, &Evidence::Passed]).status, Status::Passed);
    }

    #[test]
    fn the_reason_is_that_of_the_evidence_which_decided() {
        let [passed, unanswered, _, skipped, failed] = kinds().map(|(evidence, _)| evidence);
        let reason = |runs: &[&Evidence]| fold(&[&passed], runs).reason;
        assert_eq!(reason(&[&passed, &unanswered]).as_deref(), Some("no twin"));
        assert_eq!(reason(&[&unanswered, &skipped]).as_deref(), Some("interrupted"));
        assert_eq!(reason(&[&skipped, &failed]), None);
    }

    #[test]
    fn an_error_outlasts_a_missing_answer_and_a_warning_does_not() {
        let (error, warning) = (Finding::error(Code::Timeout, "e"), Finding::warning(Code::Timeout, "w"));
        let failed = Checked::incomplete(vec![warning.clone(), error.clone()], Reason::Blocked);
        assert_eq!((failed.errors(), &failed.remarks[..]), (&[error][..], std::slice::from_ref(&warning)));
        assert!(matches!(Checked::incomplete(vec![warning.clone()], Reason::Blocked).evidence, Evidence::NotRun(_)));
        assert!(matches!(Checked::ended(vec![warning]).evidence, Evidence::Passed));
    }
}
