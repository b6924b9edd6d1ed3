//! The graph of actions. Adding an action twice gives one node, which is how callers come to share work.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use super::journal::Slot;
use super::{Accept, Action, Artifact, File, Outcome, key};

/// An action is added after those that it reads from, so ids are in topological order and there are no cycles.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct ActionId(NodeIndex);

impl ActionId {
    pub fn index(self) -> usize {
        self.0.index()
    }
}

pub(super) struct Node {
    pub action: Action,
    pub slot: Slot,
    /// The length of the longest chain of actions that it waits for.
    pub depth: usize,
    accepts: Vec<Arc<dyn Accept>>,
}

impl Node {
    pub fn accepts(&self, outcome: &Outcome) -> bool {
        match self.accepts.as_slice() {
            [] => outcome.succeeded(),
            judges => judges.iter().all(|judge| judge.accepts(outcome)),
        }
    }
}

#[derive(Default)]
pub struct Graph {
    nodes: DiGraph<Node, ()>,
    /// By a hash of `identity`. On a collision, the next number is tried.
    interned: foldhash::HashMap<u64, ActionId>,
    owner: String,
}

/// Actions are one if this is the same.
fn identity(action: &Action) -> impl Hash + Eq {
    (key::work_of(action), &action.inputs, &action.offered, &action.after, &action.outputs, action.repetition)
}

impl Graph {
    /// Names whoever adds the next actions. With an action's label, that finds it again in a later build.
    pub fn set_owner(&mut self, owner: String) {
        self.owner = owner;
    }

    /// Makes room for this many more actions.
    pub fn reserve(&mut self, actions: usize) {
        self.nodes.reserve_nodes(actions);
        self.interned.reserve(actions);
    }

    pub fn add(&mut self, action: Action) -> ActionId {
        let mut hash = self.interned.hasher().hash_one(identity(&action));
        while let Some(&id) = self.interned.get(&hash) {
            if identity(self.action(id)) == identity(&action) {
                return id;
            }
            hash = hash.wrapping_add(1);
        }

        let mut producers: Vec<_> = action.inputs.iter().filter_map(File::producer).collect();
        producers.extend(action.offered.producers());
        producers.extend(&action.after);
        producers.dedup();
        let slot = Slot::new(&self.owner, &action.label);
        let depth = producers.iter().map(|&id| self.node(id).depth + 1).max().unwrap_or(0);
        let node = self.nodes.add_node(Node { action, slot, depth, accepts: Vec::new() });
        for producer in producers {
            self.nodes.add_edge(producer.0, node, ());
        }
        self.interned.insert(hash, ActionId(node));
        ActionId(node)
    }

    /// Adds an action that has one output, and returns that.
    pub fn produce(&mut self, action: Action) -> File {
        let id = self.add(action);
        self.outputs(id).remove(0)
    }

    pub fn outputs(&self, id: ActionId) -> Vec<File> {
        let names = self.action(id).outputs.iter().cloned();
        names.zip(0..).map(|(name, index)| File { name, artifact: Artifact::Output(id, index) }).collect()
    }

    /// Each caller that shares an action may have its own idea of success. An outcome must meet them all.
    pub fn require(&mut self, id: ActionId, accept: Arc<dyn Accept>) {
        self.nodes[id.0].accepts.push(accept);
    }

    pub fn action(&self, id: ActionId) -> &Action {
        &self.node(id).action
    }

    /// The given actions and all that they need, inputs first.
    pub fn closure(&self, roots: impl IntoIterator<Item = ActionId>) -> Vec<ActionId> {
        let mut search = Dfs::empty(&self.nodes);
        search.stack.extend(roots.into_iter().map(|root| root.0));
        let mut found: Vec<_> = search.iter(Reversed(&self.nodes)).map(ActionId).collect();
        found.sort_unstable();
        found
    }

    pub(super) fn node(&self, id: ActionId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn len(&self) -> usize {
        self.nodes.node_count()
    }

    pub fn producers(&self, id: ActionId) -> impl Iterator<Item = ActionId> {
        self.nodes.neighbors_directed(id.0, Incoming).map(ActionId)
    }

    pub(super) fn consumers(&self, id: ActionId) -> impl Iterator<Item = ActionId> {
        self.nodes.neighbors_directed(id.0, Outgoing).map(ActionId)
    }

    /// The given actions and all that wait for them, inputs first. It crosses them off `open`, and leaves out any other.
    pub(super) fn take_with_consumers(&self, mut pending: Vec<ActionId>, open: &mut [bool]) -> Vec<ActionId> {
        let mut taken = Vec::new();
        while let Some(id) = pending.pop() {
            if std::mem::take(&mut open[id.index()]) {
                taken.push(id);
                pending.extend(self.consumers(id));
            }
        }
        taken.sort_unstable();
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Command, Offer, Tool};

    fn action(tool: &str, inputs: Vec<File>) -> Action {
        Action::new(tool.into(), inputs, &["out"], Command::new(&Tool::among_inputs(tool)).into())
    }

    #[test]
    fn equal_actions_share_a_node_whatever_their_labels() {
        let mut graph = Graph::default();
        let compile = |text| action("cc", vec![File::embedded("main.c", text)]);
        let first = graph.add(compile("one"));

        assert_eq!(graph.add(Action { label: "another".into(), ..compile("one") }), first);
        assert_ne!(graph.add(compile("two")), first);
        assert_eq!(graph.len(), 2);
    }

    #[test]
    fn a_closure_has_each_needed_action_once_with_inputs_first() {
        let mut graph = Graph::default();
        let generate = graph.add(action("generate", Vec::new()));
        graph.add(action("unrelated", Vec::new()));
        let compile = graph.add(Action { offered: Offer::new(graph.outputs(generate)), ..action("cc", Vec::new()) });
        let link = graph.add(action("ld", graph.outputs(compile)));

        assert_eq!(graph.closure([link, compile]), [generate, compile, link]);
        assert_eq!(graph.closure([generate]), [generate]);
    }
}
