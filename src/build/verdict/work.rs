//! The instructions that runs have counted, against their budget and against a baseline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::evidence::{Checked, Reason};
use crate::model::units::rough_count;
use crate::model::{Cell, CellReport, Clause, Code, Finding, Instructions, Run, RunReport, RunStatus, listing};

const NAMED_FUNCTIONS: usize = 3;
/// A change in shared code reaches every test, and the worst few say enough.
const MOST_RUNS: usize = 5;
/// In thousandths: counts repeat to within this.
const NOISE: u64 = 1;

/// By the runs' names.
pub type Counts = BTreeMap<String, Instructions>;

fn counted(run: &RunReport) -> Option<&Instructions> {
    run.usage.as_ref()?.instructions.as_ref()
}

/// A run that was cut short has not done all its work.
pub fn counts_of(report: &CellReport) -> Counts {
    let is_other_error = |finding: &Finding| finding.is_error() && finding.code != Code::OverBudget;
    let is_whole = |run: &&RunReport| {
        let mut own = report.findings.iter().filter(|finding| finding.run.as_ref() == Some(&run.name));
        run.status == RunStatus::Passed || !own.any(is_other_error)
    };
    report.runs.iter().filter(is_whole).filter_map(|run| Some((run.name.clone(), counted(run)?.clone()))).collect()
}

/// For a run that has passed so far.
pub fn within_budget(checked: Checked, counted: Option<&Instructions>, cell: &Cell, run: &Run) -> Checked {
    let Some(budget) = &cell.recipe.budget.instructions else { return checked };
    let of_run = |finding: Finding| {
        let finding = finding.setting(Clause::BudgetInstructions).at(&budget.place);
        cell.review(Finding { run: Some(run.label().into()), ..finding })
    };
    let mut findings = checked.remarks;
    let Some(counted) = counted else {
        let message = format!("the instructions of {} could not be counted", run.title());
        let warning = Finding::warning(Code::NotEnforced, &message).fix("docs/tests.md says where they can be");
        findings.push(of_run(warning));
        return Checked::incomplete(findings, Reason::Unanswered(message));
    };

    if counted.total > budget.value {
        let most = largest(counted.functions.iter().map(|(name, &count)| (name, count)), "");
        let message = format!(
            "{} took {} instructions, over the budget of {}; most are in {most}",
            run.title(),
            counted.total,
            budget.value
        );
        let fix = format!("do less, or write `budget instructions={}`", counted.total + counted.total / 100);
        findings.push(of_run(Finding::error(Code::OverBudget, message).fix(fix)));
    }
    Checked::ended(findings)
}

/// Like "`a` (+1.2M) and `b` (+30.0k)".
fn largest<'a>(functions: impl Iterator<Item = (&'a String, u64)>, sign: &str) -> String {
    let mut functions: Vec<_> = functions.filter(|&(_, count)| count > 0).collect();
    functions.sort_by_key(|&(_, count)| Reverse(count));
    let named = functions.iter().take(NAMED_FUNCTIONS);
    listing(named.map(|(name, count)| format!("`{name}` ({sign}{})", rough_count(*count))))
}

/// An error for each of the runs that have grown most past `allowed` percent; or else a note on the one that has grown most.
pub fn growth(earlier: &Counts, report: &CellReport, allowed: Option<u32>) -> Vec<Finding> {
    let now = counts_of(report);
    let mut grown = Vec::new();
    for (name, (before, now)) in now.iter().filter_map(|(name, now)| Some((name, (earlier.get(name)?, now)))) {
        let more = now.total.saturating_sub(before.total);
        if u128::from(more) * 1000 > u128::from(before.total) * u128::from(NOISE) {
            grown.push((100.0 * more as f64 / before.total.max(1) as f64, name, before, now));
        }
    }
    grown.sort_by(|a, b| b.0.total_cmp(&a.0));

    let is_over = |percent: f64| allowed.is_some_and(|allowed| percent > f64::from(allowed));
    let over = grown.iter().filter(|(percent, ..)| is_over(*percent)).count();
    let finding = |&(percent, name, before, now): &(f64, &String, &Instructions, &Instructions)| {
        let more = |(function, &count): (_, &u64)| {
            (function, count.saturating_sub(before.functions.get::<String>(function).copied().unwrap_or(0)))
        };
        let [old, new] = [before.total, now.total].map(rough_count);
        let mut message = format!("the instructions of \"{name}\" grew from {old} to {new} (+{percent:.1}%)");
        let functions = largest(now.functions.iter().map(more), "+");
        if !functions.is_empty() {
            message += &format!(", most in {functions}");
        }
        let mut finding = Finding::note(Code::OverBudget, message);
        if is_over(percent) {
            let fix =
                format!("do less, or write `budget increase=\"{}%\"`, or make this the new baseline", percent.ceil());
            finding = Finding::error(Code::OverBudget, finding.message).fix(fix);
        }
        Finding { run: Some(name.clone()), ..finding }
    };
    grown.iter().take(over.clamp(1, MOST_RUNS)).map(finding).collect()
}
