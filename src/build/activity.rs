//! What ran, when and why.

use std::time::Instant;

use super::session::Session;
use crate::engine::ActionId;
use crate::model::{Activity, Span};

pub fn of(session: &Session) -> Activity {
    let (graph, results, origin) = (&session.plan.graph, &session.results, session.stages[0].1);
    let span = |name: &str, started: Instant, ended: Instant| Span {
        name: name.into(),
        start: started - origin,
        end: ended - origin,
        ..Span::default()
    };
    let action = |&id: &ActionId| match results.attempt(id) {
        Some(attempt) => Some(Span {
            reason: attempt.reason.clone(),
            was_remote: attempt.was_remote,
            ..span(&graph.action(id).label, attempt.started, attempt.ended)
        }),
        None if session.policy.dry_run && results.get(id).is_none() => {
            let input = graph.producers(id).find(|&input| !results.accepted(input))?;
            let reason = Some(format!("if `{}` changes its inputs", graph.action(input).label));
            Some(Span { reason, ..span(&graph.action(id).label, origin, origin) })
        }
        None => None,
    };
    Activity {
        stages: session.stages.windows(2).map(|pair| span(pair[0].0, pair[0].1, pair[1].1)).collect(),
        actions: session.wanted.iter().filter_map(action).collect(),
    }
}
