//! Decides what runs when: each action once its inputs are ready, the longest chain first.

use std::collections::BinaryHeap;
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use super::outcome::Blob;
use super::{Action, ActionId, Artifact, File, Graph, Outcome, Workspace, interrupt};

pub struct Finished {
    pub outcome: Outcome,
    pub cached: bool,
    pub accepted: bool,
}

/// What became of each action of one graph.
#[derive(Default)]
pub struct Results(Vec<OnceLock<Finished>>);

impl Results {
    /// Nothing, for an action that was not wanted or whose inputs failed.
    pub fn get(&self, id: ActionId) -> Option<&Finished> {
        self.0.get(id.index())?.get()
    }

    pub fn accepted(&self, id: ActionId) -> bool {
        self.get(id).is_some_and(|finished| finished.accepted)
    }

    pub(super) fn blob(&self, file: &File) -> Option<Blob> {
        let Artifact::Output(id, index) = file.artifact else { return None };
        self.get(id).filter(|finished| finished.accepted)?.outcome.outputs.get(usize::from(index)).copied()
    }
}

pub enum Event<'a> {
    /// This many more actions will be looked at.
    Planned(usize),
    Started(ActionId, &'a Action),
    Finished(ActionId),
}

struct Queue {
    ready: BinaryHeap<(Duration, std::cmp::Reverse<ActionId>)>,
    /// By index: how many of a wanted action's inputs are still to come.
    waiting: Vec<Option<usize>>,
    running: usize,
    priorities: Vec<Duration>,
}

impl Queue {
    fn push_if_ready(&mut self, id: ActionId) {
        if self.waiting[id.index()] == Some(0) {
            self.ready.push((self.priorities[id.index()], std::cmp::Reverse(id)));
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
        jobs: usize,
        observe: &(dyn Fn(Event) + Sync),
    ) {
        results.0.resize_with(graph.len(), OnceLock::new);
        let results = &*results;
        let wanted: Vec<_> = wanted.iter().copied().filter(|&id| results.get(id).is_none()).collect();
        observe(Event::Planned(wanted.len()));
        let priorities = graph.critical_paths();
        let mut queue = Queue { ready: BinaryHeap::new(), waiting: vec![None; graph.len()], running: 0, priorities };
        for &id in &wanted {
            queue.waiting[id.index()] = Some(graph.producers(id).filter(|&input| !results.accepted(input)).count());
            queue.push_if_ready(id);
        }

        let (queue, changed) = (Mutex::new(queue), Condvar::new());
        let next = || {
            let idle = |queue: &mut Queue| queue.ready.is_empty() && queue.running > 0;
            let mut queue = changed.wait_while(queue.lock().unwrap(), idle).unwrap();
            let (_, std::cmp::Reverse(id)) = queue.ready.pop().filter(|_| !interrupt::requested())?;
            queue.running += 1;
            Some(id)
        };
        let work = || {
            while let Some(id) = next() {
                let node = graph.node(id);
                let finished = self.perform(node, results, || observe(Event::Started(id, &node.action)));
                let finished = results.0[id.index()].get_or_init(|| finished);
                observe(Event::Finished(id));
                let mut queue = queue.lock().unwrap();
                queue.running -= 1;
                if finished.accepted {
                    graph.consumers(id).for_each(|consumer| queue.release(consumer));
                }
                changed.notify_all();
            }
        };
        std::thread::scope(|threads| {
            for _ in 0..jobs.min(wanted.len()) {
                threads.spawn(work);
            }
        });
    }
}
