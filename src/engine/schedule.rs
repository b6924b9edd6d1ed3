//! Runs a graph's actions on several threads, in rounds: what has run may call for more actions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, OnceLock};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::queue::Queue;
use super::{Action, ActionId, Artifact, Graph, Results, Workspace};

#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// Use no stored result.
    pub rerun: bool,
    /// Run nothing. An action that would run has an attempt, and no result.
    pub dry_run: bool,
    /// Start nothing after the first failure.
    pub fail_fast: bool,
    /// Work out why each action runs.
    pub explain: bool,
}

pub enum Event<'a> {
    /// This many more actions will be looked at.
    Planned(usize),
    /// This many of them are as the last build left them.
    Recalled(usize),
    /// The build was disturbed, and begins again.
    Restarted,
    /// And a line for a shell, if commands are shown.
    Started(ActionId, &'a Action, Option<String>),
    /// And whether it had been `Started`, rather than found in the cache.
    Finished(ActionId, bool),
}

/// Owns a graph, and says which of its actions a build wants.
pub trait Planner {
    fn graph(&self) -> &Graph;

    /// The actions that are wanted before anything has run. A build that starts over asks again.
    fn first_round(&mut self) -> Vec<ActionId>;

    /// Adds the actions that the results so far call for, and returns them. The build ends when there are none.
    fn next_round(&mut self, results: &Results) -> NextRound;
}

pub struct NextRound {
    pub actions: Vec<ActionId>,
    /// Whether they only take a second look at what has run, so that `fail_fast` does not stop for their failures.
    pub is_second_look: bool,
}

/// What the threads of one round share.
struct Round<'a> {
    graph: &'a Graph,
    results: &'a Results,
    policy: Policy,
    observe: &'a (dyn Fn(Event) + Sync),
    state: Mutex<State<'a>>,
    changed: Condvar,
    /// What the first panic said.
    panic: OnceLock<String>,
}

struct State<'a> {
    queue: Queue<'a>,
    /// Waking a thread costs a system call, so it is done only if one sleeps.
    sleeping: usize,
}

impl Workspace {
    /// Brings all that the planner wants up to date, and returns those actions with their inputs.
    /// A failure stops only what depends on it. A panic ends the build, and is the error.
    pub fn execute(
        &self,
        planner: &mut impl Planner,
        results: &mut Results,
        mut policy: Policy,
        observe: &(dyn Fn(Event) + Sync),
    ) -> Result<Vec<ActionId>> {
        let mut wanted = Vec::new();
        let mut roots = planner.first_round();
        while !roots.is_empty() {
            wanted = planner.graph().closure(wanted.into_iter().chain(roots));
            self.execute_round(planner.graph(), &wanted, results, policy, observe)?;
            let next = planner.next_round(results);
            roots = next.actions;
            policy.fail_fast &= !next.is_second_look;
        }
        Ok(wanted)
    }

    fn execute_round(
        &self,
        graph: &Graph,
        wanted: &[ActionId],
        results: &mut Results,
        policy: Policy,
        observe: &(dyn Fn(Event) + Sync),
    ) -> Result<()> {
        results.grow_to(graph.len());
        let results = &*results;
        let wanted: Vec<_> = wanted.iter().copied().filter(|&id| results.get(id).is_none()).collect();
        observe(Event::Planned(wanted.len()));

        let state = Mutex::new(State { queue: Queue::new(graph), sleeping: 0 });
        let round = Round { graph, results, policy, observe, state, changed: Condvar::new(), panic: OnceLock::new() };
        let is_over = AtomicBool::new(false);
        let waiting_elsewhere = self.remote.as_ref().map_or(0, |remote| remote.jobs());
        std::thread::scope(|threads| {
            for _ in 0..(self.jobs.most + waiting_elsewhere).min(wanted.len()) {
                threads.spawn(|| {
                    self.work(&round);
                    is_over.store(true, Relaxed);
                });
            }
            let feed = || rayon::scope(|_| self.feed(&wanted, &round));
            if let Err(payload) = catch_unwind(AssertUnwindSafe(feed)) {
                round.panic.get_or_init(|| format!("handheld has a bug: {}", panic_message(&*payload)));
                self.stop();
            }
            round.state.lock().unwrap().queue.close();
            round.changed.notify_all();
            if !wanted.is_empty() {
                self.files.look_ahead(&is_over);
            }
        });
        if let Some(message) = round.panic.into_inner() {
            bail!(message);
        }
        Ok(())
    }

    /// Takes each result that the journal has, inputs first. Only the other actions, and those that wait for them, go
    /// through the queue, and the first of them run while this goes on.
    fn feed(&self, wanted: &[ActionId], round: &Round) {
        let Round { graph, results, .. } = *round;
        let mut open = vec![false; graph.len()];
        let mut levels: Vec<Vec<ActionId>> = Vec::new();
        for &id in wanted {
            let depth = graph.node(id).depth;
            levels.resize_with(levels.len().max(depth + 1), Vec::new);
            levels[depth].push(id);
            open[id.index()] = true;
        }

        for mut level in levels {
            level.retain(|id| open[id.index()]);
            level.par_iter().for_each(|&id| {
                if !round.policy.rerun && !self.is_abandoned() && graph.producers(id).all(|id| results.accepted(id)) {
                    results.set(id, self.recall(graph.node(id), results), None);
                }
            });
            let (recalled, missed): (Vec<_>, Vec<_>) = level.into_iter().partition(|&id| results.accepted(id));
            (round.observe)(Event::Recalled(recalled.len()));
            let reached = graph.take_with_consumers(missed, &mut open);
            self.hash_sources(graph, &reached);

            let recorded = |id| self.journal().get(graph.node(id).slot).map(|entry| entry.duration);
            let queue = &mut round.state.lock().unwrap().queue;
            recalled.into_iter().for_each(|id| queue.release_consumers(id));
            queue.admit(&reached, |id| recorded(id).unwrap_or(graph.action(id).estimate), |id| results.accepted(id));
            if queue.has_ready() {
                round.changed.notify_one();
            }
        }
    }

    fn work(&self, round: &Round) {
        let mut state = round.state.lock().unwrap();
        while !self.is_abandoned() && round.panic.get().is_none() {
            let Some(id) = state.queue.start() else {
                if state.queue.is_idle() {
                    break;
                }
                state.sleeping += 1;
                state = round.changed.wait(state).unwrap();
                state.sleeping -= 1;
                continue;
            };
            if state.sleeping > 0 && state.queue.has_ready() {
                round.changed.notify_one();
            }
            drop(state);

            // A thread that died here would leave its action running for ever, and the others waiting for it.
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| self.perform_and_record(id, round))) {
                let label = &round.graph.action(id).label;
                round.panic.get_or_init(|| format!("cannot {label}: handheld has a bug: {}", panic_message(&*payload)));
                self.stop();
            }

            state = round.state.lock().unwrap();
            state.queue.finish(id, round.results.accepted(id));
        }
        round.changed.notify_all();
    }

    /// Finds the action's result in a cache, or runs it.
    fn perform_and_record(&self, id: ActionId, round: &Round) {
        let node = round.graph.node(id);
        let policy = round.policy;
        let starting = |line| (round.observe)(Event::Started(id, &node.action, line));
        let (finished, attempt) = self.perform(node, round.results, policy, starting);

        if policy.fail_fast && !policy.dry_run && finished.as_ref().is_some_and(|finished| !finished.accepted) {
            self.stop();
        }
        if finished.is_some() || attempt.is_some() {
            (round.observe)(Event::Finished(id, attempt.is_some()));
        }
        round.results.set(id, finished, attempt);
    }

    /// Ahead of the actions, and on every core whatever the number of jobs.
    fn hash_sources(&self, graph: &Graph, wanted: &[ActionId]) {
        let mut seen = foldhash::HashSet::default();
        let mut sources = Vec::new();
        for input in wanted.iter().flat_map(|&id| &graph.action(id).inputs) {
            if let Artifact::Source(path) = &input.artifact
                && seen.insert(path)
            {
                sources.push(path);
            }
        }

        sources.par_iter().for_each(|path| {
            // The action that needs an unreadable file reports it.
            let _ = self.files.blob(path.as_ref());
        });
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it panicked")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::engine::{Builtin, Digest, FilePath, Jobs, Locations, OUT, Work};

    /// Answers with its number, but panics at 0.
    struct Number(u8);

    impl Builtin for Number {
        fn identity(&self) -> Digest {
            Digest::of_value(&self.0)
        }

        fn call(&self, _inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
            assert!(self.0 > 0, "the number is zero");
            Ok(vec![self.0])
        }
    }

    /// Starts from some numbers, and follows each answer above 1 with the number below it.
    #[derive(Default)]
    struct Countdown {
        graph: Graph,
        starts: Vec<u8>,
        latest: Vec<ActionId>,
    }

    impl Countdown {
        fn plan(&mut self, numbers: Vec<u8>) -> Vec<ActionId> {
            let action =
                |number| Action::new(format!("say {number}"), Vec::new(), &[], Work::Call(Arc::new(Number(number))));
            self.latest = numbers.into_iter().map(|number| self.graph.add(action(number))).collect();
            self.latest.clone()
        }
    }

    impl Planner for Countdown {
        fn graph(&self) -> &Graph {
            &self.graph
        }

        fn first_round(&mut self) -> Vec<ActionId> {
            self.plan(self.starts.clone())
        }

        fn next_round(&mut self, results: &Results) -> NextRound {
            let answers = self.latest.iter().map(|&id| results.get(id).unwrap().outcome().report.as_ref().unwrap()[0]);
            let actions = self.plan(answers.filter(|&number| number > 1).map(|number| number - 1).collect());
            NextRound { actions, is_second_look: false }
        }
    }

    /// Returns the labels of the actions that were accepted.
    fn count_down(starts: &[u8]) -> Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        let locations = Locations {
            root: folder.path().into(),
            out: FilePath::new(OUT),
            cache: folder.path().join("cache"),
            cache_cap: u64::MAX,
        };
        let workspace =
            Workspace::open(locations.clone(), locations.files()?.into(), Jobs::new(Some(4))?, false, || ())?;
        let mut planner = Countdown { starts: starts.into(), ..Countdown::default() };
        let mut results = Results::default();
        let wanted = workspace.execute(&mut planner, &mut results, Policy::default(), &|_| ())?;
        let accepted = wanted.into_iter().filter(|&id| results.accepted(id));
        Ok(accepted.map(|id| planner.graph.action(id).label.clone()).collect())
    }

    #[test]
    fn what_has_run_can_add_actions_for_as_many_rounds_as_it_takes() {
        assert_eq!(count_down(&[3]).unwrap(), ["say 3", "say 2", "say 1"]);
    }

    #[test]
    fn a_panic_ends_the_build_with_a_message() {
        let error = count_down(&[0, 1, 2, 3, 4, 5]).unwrap_err();
        assert_eq!(error.to_string(), "cannot say 0: handheld has a bug: the number is zero");
    }
}
