//! The graph of actions. Adding an action twice gives one node, which is how callers come to share work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use super::{Accept, Action, Artifact, Digest, File, Outcome};

/// An action is added after those that it reads from, so ids are in topological order and there are no cycles.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct ActionId(NodeIndex);

impl ActionId {
    pub(super) fn index(self) -> usize {
        self.0.index()
    }
}

pub(super) struct Node {
    pub action: Action,
    pub description: Digest,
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
    interned: HashMap<(Digest, Vec<Artifact>), ActionId>,
}

impl Graph {
    pub fn add(&mut self, action: Action) -> ActionId {
        let description = action.description();
        let artifacts = action.inputs.iter().map(|input| input.artifact.clone()).collect();
        *self.interned.entry((description, artifacts)).or_insert_with(|| {
            let producers: Vec<_> = action.inputs.iter().filter_map(File::producer).collect();
            let node = self.nodes.add_node(Node { action, description, accepts: Vec::new() });
            for producer in producers {
                self.nodes.add_edge(producer.0, node, ());
            }
            ActionId(node)
        })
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
        found.sort();
        found
    }

    pub(super) fn node(&self, id: ActionId) -> &Node {
        &self.nodes[id.0]
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.node_count()
    }

    pub(super) fn producers(&self, id: ActionId) -> impl Iterator<Item = ActionId> {
        self.nodes.neighbors_directed(id.0, Incoming).map(ActionId)
    }

    pub(super) fn consumers(&self, id: ActionId) -> impl Iterator<Item = ActionId> {
        self.nodes.neighbors_directed(id.0, Outgoing).map(ActionId)
    }

    /// For each action, by index: the time from its start to the end of the longest chain that waits for it.
    pub(super) fn critical_paths(&self) -> Vec<Duration> {
        let mut paths = vec![Duration::ZERO; self.len()];
        for id in self.nodes.node_indices().rev().map(ActionId) {
            let after = self.consumers(id).map(|consumer| paths[consumer.index()]).max();
            paths[id.index()] = self.action(id).estimate + after.unwrap_or_default();
        }
        paths
    }
}
