//! Which action starts next: one whose inputs are ready and whose pool is free, with the longest chain behind it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use foldhash::HashMap;

use super::{ActionId, Graph, Pool};

type Ranked = (Duration, Reverse<ActionId>);

pub(super) struct Queue<'a> {
    graph: &'a Graph,
    ready: BinaryHeap<Ranked>,
    /// By index: how many of a wanted action's inputs are still to come.
    waiting: Vec<Option<usize>>,
    /// By index: the time from an action's start to the end of the longest chain that waits for it.
    priorities: Vec<Duration>,
    /// The pools in which an action is running, each with the ready actions that wait for it.
    busy_pools: HashMap<Pool, BinaryHeap<Ranked>>,
    running: usize,
    /// Whether no more actions will be admitted.
    is_closed: bool,
}

impl<'a> Queue<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            ready: BinaryHeap::new(),
            waiting: vec![None; graph.len()],
            priorities: vec![Duration::ZERO; graph.len()],
            busy_pools: HashMap::default(),
            running: 0,
            is_closed: false,
        }
    }

    /// `actions` are in order, and come with all that wait for them and are not here yet.
    pub fn admit(
        &mut self,
        actions: &[ActionId],
        duration: impl Fn(ActionId) -> Duration,
        is_built: impl Fn(ActionId) -> bool,
    ) {
        for &id in actions.iter().rev() {
            let after = self.graph.consumers(id).map(|consumer| self.priorities[consumer.index()]).max();
            self.priorities[id.index()] = duration(id) + after.unwrap_or_default();
            self.set_waiting(id, self.graph.producers(id).filter(|&input| !is_built(input)).count());
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    fn set_waiting(&mut self, id: ActionId, inputs: usize) {
        self.waiting[id.index()] = Some(inputs);
        if inputs == 0 {
            self.ready.push((self.priorities[id.index()], Reverse(id)));
        }
    }

    /// Takes an action, which counts as running until `finish` is called for it.
    pub fn start(&mut self) -> Option<ActionId> {
        while let Some((priority, Reverse(id))) = self.ready.pop() {
            if let Some(pool) = self.graph.action(id).pool {
                if let Some(parked) = self.busy_pools.get_mut(&pool) {
                    parked.push((priority, Reverse(id)));
                    continue;
                }
                self.busy_pools.insert(pool, BinaryHeap::new());
            }
            self.running += 1;
            return Some(id);
        }
        None
    }

    pub fn finish(&mut self, id: ActionId, is_accepted: bool) {
        self.running -= 1;
        if let Some(pool) = self.graph.action(id).pool
            && let Some(mut parked) = self.busy_pools.remove(&pool)
        {
            self.ready.append(&mut parked);
        }
        if is_accepted {
            self.release_consumers(id);
        }
    }

    /// Call it for an action that has turned out to be built already.
    pub fn release_consumers(&mut self, id: ActionId) {
        for consumer in self.graph.consumers(id) {
            if let Some(inputs) = self.waiting[consumer.index()] {
                self.set_waiting(consumer, inputs - 1);
            }
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.is_closed && self.running == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Action, Command, File, Tool};

    fn add(graph: &mut Graph, name: &str, inputs: Vec<File>, pool: Option<&str>) -> ActionId {
        let action = Action::new(name.into(), inputs, &["out"], Command::new(&Tool::among_inputs(name)).into());
        graph.add(Action { pool: pool.map(Pool::named), ..action })
    }

    fn queue_of<'a>(graph: &'a Graph, wanted: &[ActionId]) -> Queue<'a> {
        let mut queue = Queue::new(graph);
        queue.admit(wanted, |_| Duration::from_secs(1), |_| false);
        queue
    }

    #[test]
    fn a_pool_has_one_action_at_a_time_and_holds_up_no_other() {
        let mut graph = Graph::default();
        let pools = [("a", Some("phone")), ("b", Some("phone")), ("c", Some("tablet")), ("d", None)];
        let ids @ [a, b, c, d] = pools.map(|(name, pool)| add(&mut graph, name, Vec::new(), pool));
        let mut queue = queue_of(&graph, &ids);
        assert_eq!([queue.start(), queue.start(), queue.start(), queue.start()], [Some(a), Some(c), Some(d), None]);
        queue.finish(c, true);
        assert_eq!(queue.start(), None);
        queue.finish(a, false);
        assert_eq!(queue.start(), Some(b));
    }

    #[test]
    fn the_longest_chain_goes_first_and_a_failure_stops_its_consumers() {
        let mut graph = Graph::default();
        let alone = add(&mut graph, "alone", Vec::new(), None);
        let first = add(&mut graph, "first", Vec::new(), None);
        let inputs = graph.outputs(first);
        let second = add(&mut graph, "second", inputs, None);
        for (is_accepted, next) in [(true, Some(second)), (false, None)] {
            let mut queue = queue_of(&graph, &[alone, first, second]);
            assert_eq!([queue.start(), queue.start(), queue.start()], [Some(first), Some(alone), None]);
            queue.finish(first, is_accepted);
            assert_eq!(queue.start(), next);
        }
    }
}
