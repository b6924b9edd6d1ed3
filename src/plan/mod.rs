//! Cells to actions. The graph is whole before anything runs.

mod check;

use std::collections::HashMap;
use std::sync::Arc;

pub use check::Check;

use crate::emulator::{self, Emulator};
use crate::engine::{ActionId, File, Graph};
use crate::host::{Finder, Found, Host, Missing};
use crate::manifest::Manifest;
use crate::model::{Cell, Finding, Kind, Layer, Product};
use crate::toolchain::{self, Toolchain};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Build, inspect, and run on an emulator.
    Validate,
    /// Build and inspect.
    Inspect,
    /// Build, and find the emulator, for the caller to start.
    Launch,
}

#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    /// The selected cells and the libraries that they need, each after its libraries.
    pub cells: Vec<Planned>,
    /// Indices into `cells`, in the order of selection.
    pub selected: Vec<usize>,
    pub found: Vec<Found>,
    pub missing: Vec<Missing>,
}

pub struct Planned {
    pub cell: Arc<Cell>,
    /// Indices of its libraries at any depth, each before those that it needs.
    pub deps: Vec<usize>,
    /// Nothing, if the device cannot take it, or if it or a library has `problems`.
    pub build: Option<Build>,
    pub problems: Vec<Finding>,
}

pub struct Build {
    pub toolchain: Box<dyn Toolchain>,
    pub product: Product,
    pub emulator: Option<Arc<dyn Emulator>>,
    pub checks: Vec<Check>,
}

impl Build {
    pub fn producers(&self) -> impl Iterator<Item = ActionId> {
        self.product.files.iter().filter_map(File::producer)
    }
}

pub struct Planner<'a> {
    pub manifest: &'a Manifest,
    pub overrides: &'a Layer,
    pub host: &'a Host<'a>,
    pub goal: Goal,
}

impl Planner<'_> {
    pub fn plan(&self, cells: &[Arc<Cell>]) -> Plan {
        let mut plan = Plan::default();
        let mut indices: HashMap<(String, String), usize> = HashMap::new();
        for selected in cells {
            let key = |target: &str| (target.to_owned(), selected.device.value.clone());
            let mut pending = vec![selected.clone()];
            while let Some(cell) = pending.last().cloned() {
                let direct: Vec<_> =
                    cell.recipe.deps.iter().map(|dep| indices.get(&key(&dep.value)).ok_or(dep)).collect();
                if let Some(Err(dep)) = direct.iter().find(|dep| dep.is_err()) {
                    pending.push(Arc::new(self.manifest.dependency(&dep.value, &cell, self.overrides)));
                    continue;
                }
                let deps = link_order(direct.into_iter().flatten().copied(), &plan);
                indices.entry(key(&cell.target.value)).or_insert_with(|| self.add(cell, deps, &mut plan));
                pending.pop();
            }
            plan.selected.push(indices[&key(&selected.target.value)]);
        }
        plan
    }

    fn add(&self, cell: Arc<Cell>, deps: Vec<usize>, plan: &mut Plan) -> usize {
        // A library's settings have not been checked for a device that only its dependent selects.
        let mut problems: Vec<_> = cell.settings.problems().into_iter().filter(Finding::is_error).collect();
        let is_possible = problems.is_empty() && cell.obstacle().is_none();
        let build = is_possible.then(|| self.build(&cell, &deps, plan, &mut problems)).flatten();
        plan.cells.push(Planned { cell, deps, build, problems });
        plan.cells.len() - 1
    }

    fn build(&self, cell: &Arc<Cell>, deps: &[usize], plan: &mut Plan, problems: &mut Vec<Finding>) -> Option<Build> {
        let deps: Vec<_> = deps.iter().map(|&dep| &plan.cells[dep]).collect();
        let mut finder = Finder::new(self.host, self.manifest.tool_choices(cell.toolchain));
        let toolchain = toolchain::find(cell, &deps.iter().map(|dep| &*dep.cell).collect::<Vec<_>>(), &mut finder);
        let is_run = cell.kind == Kind::Program && self.goal != Goal::Inspect;
        let emulator = is_run.then(|| emulator::find(cell, &mut finder));
        problems.extend(finder.missing.iter().map(|missing| missing.finding.clone()));
        extend_unique(&mut plan.found, finder.found);
        extend_unique(&mut plan.missing, finder.missing);

        let (toolchain, emulator) = (toolchain?, emulator.map_or(Some(None), |found| found.map(Some))?);
        let products: Vec<_> = deps.iter().map(|dep| Some(&dep.build.as_ref()?.product)).collect::<Option<_>>()?;
        let product =
            toolchain.plan(cell, &products, &mut plan.graph).map_err(|problem| problems.push(*problem)).ok()?;
        let checks = match self.goal {
            Goal::Launch => Vec::new(),
            _ => check::plan(cell, &product, emulator.as_ref(), &mut plan.graph),
        };
        Some(Build { toolchain, product, emulator, checks })
    }
}

/// Each library stays where it is needed last, which is after all that need it.
fn link_order(direct: impl Iterator<Item = usize>, plan: &Plan) -> Vec<usize> {
    let mut all: Vec<_> =
        direct.flat_map(|dep| [dep].into_iter().chain(plan.cells[dep].deps.iter().copied())).collect();
    let mut seen = std::collections::HashSet::new();
    all.reverse();
    all.retain(|&dep| seen.insert(dep));
    all.reverse();
    all
}

fn extend_unique<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Plan {
    /// Every action that the cells need, inputs first.
    pub fn wanted(&self) -> Vec<ActionId> {
        let builds = self.cells.iter().filter_map(|planned| planned.build.as_ref());
        self.graph
            .closure(builds.flat_map(|build| build.producers().chain(build.checks.iter().map(|check| check.action))))
    }
}
