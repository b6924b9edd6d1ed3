//! Decides what runs when: each action once its inputs are ready, the longest chain first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use rayon::prelude::*;

use super::outcome::Blob;
use super::perform::Attempt;
use super::{Action, ActionId, Artifact, File, Finished, Graph, Workspace};

#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// Use no stored result.
    pub rerun: bool,
    /// Run nothing. An action that would run ends as not accepted.
    pub dry_run: bool,
    /// Start nothing after the first failure.
    pub fail_fast: bool,
    /// Work out why each action runs.
    pub explain: bool,
}

/// What became of each action of one graph.
#[derive(Default)]
pub struct Results {
    finished: Vec<OnceLock<Finished>>,
    /// By index: what ran before the build started over.
    earlier: Vec<Option<Box<Attempt>>>,
}

impl Results {
    /// Nothing, for an action that was not started.
    pub fn get(&self, id: ActionId) -> Option<&Finished> {
        self.finished.get(id.index())?.get()
    }

    pub fn accepted(&self, id: ActionId) -> bool {
        self.get(id).is_some_and(|finished| finished.accepted)
    }

    /// Nothing, unless it ran in this build.
    pub fn attempt(&self, id: ActionId) -> Option<&Attempt> {
        self.get(id)?.attempt.as_deref().or_else(|| self.earlier.get(id.index())?.as_deref())
    }

    /// Drops every result: an action that runs again may give other bytes than those that its dependents read.
    pub fn start_over(&mut self) {
        self.earlier.resize_with(self.finished.len(), || None);
        for (finished, earlier) in self.finished.iter_mut().zip(&mut self.earlier) {
            *earlier = finished.take().and_then(|finished| finished.attempt).or(earlier.take());
        }
    }

    pub(super) fn blob(&self, file: &File) -> Option<Blob> {
        let Artifact::Output(id, index) = file.artifact else { return None };
        self.get(id).filter(|finished| finished.accepted)?.outcome.outputs.get(index as usize).copied()
    }
}

pub enum Event<'a> {
    /// This many more actions will be looked at.
    Planned(usize),
    /// The build was disturbed, and begins again.
    Restarted,
    /// And a line for a shell, if commands are shown.
    Started(ActionId, &'a Action, Option<String>),
    /// And whether it had been `Started`, rather than found in the cache.
    Finished(ActionId, bool),
}

struct Queue {
    ready: BinaryHeap<(Duration, Reverse<ActionId>)>,
    /// By index: how many of a wanted action's inputs are still to come.
    waiting: Vec<Option<usize>>,
    priorities: Vec<Duration>,
    running: usize,
    sleeping: usize,
}

impl Queue {
    fn push_if_ready(&mut self, id: ActionId) {
        if self.waiting[id.index()] == Some(0) {
            self.ready.push((self.priorities[id.index()], Reverse(id)));
        }
    }

    fn release(&mut self, id: ActionId) {
        if let Some(count) = &mut self.waiting[id.index()] {
            *count -= 1;
            self.push_if_ready(id);
        }
    }
}

impl Workspace {
    /// Brings `wanted`, which holds its own inputs, up to date. A failure stops only what depends on it.
    pub fn execute(
        &self,
        graph: &Graph,
        wanted: &[ActionId],
        results: &mut Results,
        policy: Policy,
        observe: &(dyn Fn(Event) + Sync),
    ) {
        results.finished.resize_with(graph.len(), OnceLock::new);
        let results = &*results;
        let wanted: Vec<_> = wanted.iter().copied().filter(|&id| results.get(id).is_none()).collect();
        observe(Event::Planned(wanted.len()));
        let (queue, ()) = rayon::join(|| self.queue(graph, &wanted, results), || self.hash_sources(graph, &wanted));

        let (queue, changed) = (Mutex::new(queue), Condvar::new());
        let work = || {
            let mut guard = queue.lock().unwrap();
            loop {
                let Some((_, Reverse(id))) = guard.ready.pop().filter(|_| !self.is_abandoned()) else {
                    if guard.running == 0 || self.is_abandoned() {
                        return changed.notify_all();
                    }
                    guard.sleeping += 1;
                    guard = changed.wait(guard).unwrap();
                    guard.sleeping -= 1;
                    continue;
                };
                guard.running += 1;
                if guard.sleeping > 0 && !guard.ready.is_empty() {
                    changed.notify_one();
                }
                drop(guard);
                let node = graph.node(id);
                if let Some(finished) =
                    self.perform(node, results, policy, |line| observe(Event::Started(id, &node.action, line)))
                {
                    if policy.fail_fast && !policy.dry_run && !finished.accepted {
                        self.stop();
                    }
                    observe(Event::Finished(id, finished.attempt.is_some()));
                    results.finished[id.index()].get_or_init(|| finished);
                }
                guard = queue.lock().unwrap();
                guard.running -= 1;
                if results.accepted(id) {
                    graph.consumers(id).for_each(|consumer| guard.release(consumer));
                }
            }
        };
        std::thread::scope(|threads| {
            let waiting_elsewhere = self.remote.as_ref().map_or(0, |remote| remote.jobs());
            for _ in 0..(self.jobs.most + waiting_elsewhere).min(wanted.len()) {
                threads.spawn(work);
            }
        });
    }

    fn queue(&self, graph: &Graph, wanted: &[ActionId], results: &Results) -> Queue {
        let recorded = |id| self.journal().get(graph.node(id).slot).map(|entry| entry.duration);
        let priorities = graph.critical_paths(wanted, |id| recorded(id).unwrap_or(graph.action(id).estimate));
        let mut queue =
            Queue { ready: BinaryHeap::new(), waiting: vec![None; graph.len()], priorities, running: 0, sleeping: 0 };
        for &id in wanted {
            queue.waiting[id.index()] = Some(graph.producers(id).filter(|&input| !results.accepted(input)).count());
            queue.push_if_ready(id);
        }
        queue
    }

    /// Ahead of the actions, and on every core whatever the number of jobs.
    fn hash_sources(&self, graph: &Graph, wanted: &[ActionId]) {
        let inputs = wanted.iter().flat_map(|&id| &graph.action(id).inputs);
        let sources =
            inputs.filter_map(|input| if let Artifact::Source(path) = &input.artifact { Some(path) } else { None });
        let mut seen = foldhash::HashSet::default();
        let sources: Vec<_> = sources.filter(|&path| seen.insert(path)).collect();
        sources.par_iter().for_each(|path| drop(self.files.blob(path.as_ref())));
    }
}
