//! Growth over an earlier report.

use std::collections::BTreeMap;

use super::work::{self, Counts};
use crate::model::{Budget, Cell, CellReport, Clause, Code, Figure, Figures, Finding, Report, Status};

/// By the cells' names.
#[derive(serde::Serialize)]
pub struct Baseline(BTreeMap<String, (Figures, Counts)>);

impl From<Report> for Baseline {
    fn from(report: Report) -> Self {
        // Those of `fit` and `leaks` have the figures of other bytes.
        let shipped = report.cells.iter().filter(|cell| cell.fit.is_none() && cell.sites.is_none());
        Self(shipped.map(|cell| (cell.name(), (cell.figures(), work::counts_of(cell)))).collect())
    }
}

pub fn compare(baseline: Option<&Baseline>, cell: &Cell, report: &mut CellReport) {
    if cell.variant.is_twin || report.status == Status::Skipped {
        return;
    }
    let known = baseline.and_then(|baseline| baseline.0.get(&cell.name()));
    report.baseline = baseline.map(|_| known.map(|(figures, _)| *figures).unwrap_or_default());

    let Budget { instructions, increase, .. } = &cell.recipe.budget;
    if let Some(((_, counts), budget)) = known.zip(instructions.as_ref()) {
        let findings = work::growth(counts, report, increase.as_ref().map(|increase| increase.value));
        let place = increase.as_ref().map_or(&budget.place, |increase| &increase.place);
        report.add(findings.into_iter().map(|finding| cell.review(finding.setting(Clause::BudgetIncrease).at(place))));
    }

    let Some(budget) = &cell.recipe.budget.increase else { return };
    let mut findings = Vec::new();
    if let Some(earlier) = report.baseline {
        // Instructions are compared run by run.
        let is_judged_here = |figure: &&Figure| figure.name != "instructions" || figure.before.is_none();
        for figure in earlier.paired(report.figures()).iter().filter(is_judged_here) {
            findings.extend(judge_growth(figure, budget.value));
        }
    } else {
        findings.push(Finding::note(Code::NotEnforced, "`budget increase` is checked only by `build --baseline`"));
    }
    report.add(
        findings.into_iter().map(|finding| cell.review(finding.setting(Clause::BudgetIncrease).at(&budget.place))),
    );
}

/// `budget` is in percent.
fn judge_growth(&Figure { name, before, now, in_words }: &Figure, budget: u32) -> Option<Finding> {
    let Some(before) = before else {
        let message = format!("the baseline has no {name} for it, so `budget increase` is not checked");
        return Some(Finding::warning(Code::NotEnforced, message).fix("make a new baseline"));
    };
    let growth = (u128::from(now.saturating_sub(before)) * 100).div_ceil(before.max(1).into());
    if growth <= u128::from(budget) {
        return None;
    }

    let [old, new] = [before, now].map(in_words);
    let message = format!("its {name} grew from {old} to {new}, by more than the {budget}% of its budget");
    let fix = format!("make it smaller, or write `budget increase=\"{growth}%\"`, or make this the new baseline");
    Some(Finding::error(Code::OverBudget, message).fix(fix))
}
