//! A cell's commands, and what they printed.

use crate::build::plan::Planned;
use crate::build::session::Session;
use crate::engine::{Action, Finished, shell};
use crate::model::{Logged, excerpt};

const MOST_ACTIONS: usize = 200;
const LINES_AT_EACH_END: usize = 100;
const LONGEST_COMMAND: usize = 8192;

pub fn of(session: &Session, planned: &Planned) -> Vec<Logged> {
    let Some(build) = &planned.build else { return Vec::new() };

    let mut done: Vec<_> = super::finished(session, build.roots()).collect();
    // Those that failed or spoke stay, and then the latest.
    done.sort_by_cached_key(|&(id, finished)| {
        (finished.accepted, finished.outcome().stderr.is_empty(), std::cmp::Reverse(id))
    });
    done.truncate(MOST_ACTIONS);
    done.sort_by_key(|&(id, _)| id);

    done.into_iter().map(|(id, finished)| logged(session.plan.graph.action(id), finished)).collect()
}

fn logged(action: &Action, finished: &Finished) -> Logged {
    let outcome = &*finished.outcome();
    Logged {
        action: action.label.clone(),
        command: action.command().map(|command| shortened(shell::outline(&command))),
        output: excerpt(&format!("{}{}", outcome.stdout, outcome.stderr), LINES_AT_EACH_END),
        has_failed: !finished.accepted,
    }
}

fn shortened(line: String) -> String {
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
