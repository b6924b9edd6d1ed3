//! Cells and steps to actions. This plans the first round of a build, and `rounds` those that follow.

mod abi;
mod arrangement;
mod build;
mod check;
mod completion;
mod maker;
mod materials;
mod rounds;
mod runs;
mod size;
mod step;
mod suite;
mod twin;

use std::collections::{HashMap, HashSet, hash_map};
use std::sync::Arc;

pub use build::Build;
pub use check::{PlannedInspection, PlannedRun};
pub use runs::{Entry, RunChoice};
pub use step::PlannedStep;
pub use suite::PlannedSuite;
pub use twin::SecondLook;

use crate::engine::{ActionId, FilePath, Graph, Results};
use crate::host::{Finder, Found, Host, Missing, Remedy};
use crate::manifest::{Folder, Manifest, Selected};
use crate::model::{Cell, Code, Finding, Findings, Kind, Layer, extend_unique};
use crate::platform::toolchain::{self, Context, Dependency};
use crate::platform::{self, Materials, Product};
use completion::{Deferred, Tools};
use size::{MOST_ACTIONS, too_many_actions};

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Goal {
    /// Build, inspect, and run on an emulator.
    Validate,
    /// Build and inspect.
    Inspect,
    /// Build, and find the emulator, for the caller to start.
    Launch,
    /// Only expand the steps, to find their mistakes. No tool is looked for.
    Check,
}

#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    /// Why nothing at all was planned.
    refusal: Vec<Finding>,
    /// The selected cells and the libraries that they need, each after its libraries.
    pub cells: Vec<Planned>,
    /// Indices into `cells`, in the order of selection.
    pub selected: Vec<usize>,
    /// Each after those that it needs.
    pub steps: Vec<PlannedStep>,
    step_indices: HashMap<FilePath, usize>,
    /// By target and device: see `Cell::abi_obstacle`.
    abi_obstacles: HashMap<(String, String), Option<String>>,
    /// They are planned once the checks have run.
    pub second_looks: twin::SecondLooks,
    /// The checks for which that has been decided.
    looked_at: HashSet<(usize, ActionId)>,
    pub choice: RunChoice,
    pub found: Vec<Found>,
    pub missing: Vec<Missing>,
    pub wished: Vec<Remedy>,
}

pub struct Planned {
    pub cell: Arc<Cell>,
    /// Indices of its libraries at any depth, each before those that it needs.
    pub deps: Vec<usize>,
    pub materials: Materials,
    /// Nothing, if the device cannot take it, if it or a library has `problems`, or while it waits for answers.
    pub build: Option<Build>,
    deferred: Option<Deferred>,
    pub problems: Vec<Finding>,
}

impl Planned {
    fn new(cell: Arc<Cell>, deps: Vec<usize>, materials: Materials) -> Self {
        Self { cell, deps, materials, build: None, deferred: None, problems: Vec::new() }
    }

    /// The actions that its toolchain has asked for, to learn what to plan.
    pub fn questions(&self) -> &[ActionId] {
        self.deferred.as_ref().map_or(&[], |deferred| &deferred.questions)
    }

    /// Or why a dependent cannot have it.
    fn product(&self) -> Result<&Product, Findings> {
        if let Some(build) = &self.build {
            return Ok(&build.product);
        }
        Findings::check(self.problems.clone())?;
        let message = format!("{} cannot be built: {}", self.cell.name(), self.cell.obstacle().unwrap_or_default());
        Err(Finding::error(Code::ActionFailed, message).fix("leave the device out").at(&self.cell.target.place).into())
    }
}

/// A target and a device; and for a cell that differs from the one that could be selected, whom it is for.
type CellKey = (String, String, Option<String>);

pub struct Planner<'a> {
    pub manifest: &'a Manifest,
    pub overrides: &'a Layer,
    pub host: &'a Host<'a>,
    pub goal: Goal,
    pub choice: &'a RunChoice,
}

impl Planner<'_> {
    pub fn plan(&self, selected: &Selected) -> Plan {
        let mut plan = Plan { choice: self.choice.clone(), ..Plan::default() };
        match size::of_steps(self.manifest, selected) {
            Ok(actions) => plan.graph.reserve(actions),
            Err(refusal) => return Plan { refusal: refusal.into_iter().collect(), ..plan },
        }
        for (name, device) in &selected.steps {
            self.add_step(name, device.as_deref(), &mut plan);
        }

        let mut indices = HashMap::new();
        for root in &selected.cells {
            let index = self.add_with_libraries(root, &mut indices, &mut plan);
            plan.selected.push(index);
        }
        plan
    }

    /// Adds a cell after its libraries, but for those that `indices` has already. Returns its index.
    fn add_with_libraries(&self, root: &Arc<Cell>, indices: &mut HashMap<CellKey, usize>, plan: &mut Plan) -> usize {
        let own_key = (root.target.value.clone(), root.device.value.clone(), None);
        let mut pending = vec![(own_key.clone(), root.clone())];
        while let Some((key, cell)) = pending.last().cloned() {
            let direct: Vec<_> =
                cell.maker().recipe.deps.iter().map(|dep| self.dep_key(&dep.value, &cell, root)).collect();
            if let Some(absent) = direct.iter().find(|dep| !indices.contains_key(dep)) {
                let library = self.manifest.dependency(&absent.0, &cell, self.overrides);
                pending.push((absent.clone(), Arc::new(library)));
                continue;
            }

            pending.pop();
            let deps = link_order(direct.iter().map(|dep| indices[dep]), plan);
            if let hash_map::Entry::Vacant(entry) = indices.entry(key) {
                entry.insert(self.add_cell(cell, deps, plan));
            }
        }
        indices[&own_key]
    }

    fn dep_key(&self, target: &str, dependent: &Cell, root: &Cell) -> CellKey {
        let is_apart = dependent.variant.is_twin || self.manifest.is_program(target);
        let owner = if is_apart { Some(root.name()) } else { None };
        (target.to_owned(), dependent.maker().device.value.clone(), owner)
    }

    /// Adds a step after those that it needs, unless it is there.
    fn add_step(&self, name: &str, device: Option<&str>, plan: &mut Plan) {
        for step in step::in_order(self.manifest, name, |name| plan.find_step(name, device).is_some()) {
            let mut tools = Finder::new(self.host, &self.manifest.tools);
            let expander = step::Expander {
                step,
                device: if step.per_device { device } else { None },
                folder: Folder { files: self.host.files, path: step.folder.clone() },
                finder: if self.goal == Goal::Check { None } else { Some(&mut tools) },
            };
            let planned = expander.plan(plan);
            plan.take_tools(tools);
            plan.step_indices.insert(planned.folder.clone(), plan.steps.len());
            plan.steps.push(planned);
        }
    }

    fn add_cell(&self, cell: Arc<Cell>, deps: Vec<usize>, plan: &mut Plan) -> usize {
        let cell = self.with_abi(cell, plan);
        let mut planned = Planned::new(cell.clone(), deps, Materials::default());
        planned.problems = self.errors_in(&cell);
        if plan.graph.len() + cell.recipe.sources.len() > MOST_ACTIONS {
            planned.problems.push(too_many_actions().at(&cell.target.place));
        } else if cell.obstacle().is_none() {
            self.add_materials(&mut planned, plan);
            if planned.problems.is_empty() && self.goal != Goal::Check {
                self.add_build(&mut planned, plan);
            }
        }

        plan.cells.push(planned);
        plan.cells.len() - 1
    }

    fn add_build(&self, planned: &mut Planned, plan: &mut Plan) {
        let mut finder = Finder::new(self.host, &self.manifest.tools);
        let started = self.find_tools(planned, plan, &mut finder).and_then(|tools| plan.start(planned, tools));
        if let Err(error) = started {
            planned.problems.extend(finder.with_missing(error));
        }
        plan.take_tools(finder);
    }

    /// Plans cells again whose runs have shown that they need a page. They get a browser, and the same files.
    pub fn hand_over(&self, cells: &[usize], plan: &mut Plan) {
        plan.missing.clear();
        for &index in cells {
            let known = &mut plan.cells[index];
            let (deps, materials) = (known.deps.clone(), std::mem::take(&mut known.materials));
            let mut planned = Planned::new(known.cell.in_page().into(), deps, materials);
            self.add_build(&mut planned, plan);
            plan.cells[index] = planned;
        }
    }

    /// The manifest's errors in a cell, and in the one that it is built as.
    fn errors_in(&self, cell: &Arc<Cell>) -> Vec<Finding> {
        let mut errors = Vec::new();
        for each in cell.built_as.iter().chain([cell]) {
            errors.extend(self.manifest.mistakes_in(each, self.host.files, self.overrides));
        }
        errors.retain(Finding::is_error);
        errors.dedup();
        errors
    }

    /// Adds the steps that a cell names, and then lists its files, which include their outputs.
    fn add_materials(&self, planned: &mut Planned, plan: &mut Plan) {
        let cell = &*planned.cell;
        for each in [cell.maker(), cell] {
            let device = Some(each.device.value.as_str());
            for step in &each.recipe.steps {
                self.add_step(&step.value, device, plan);
                extend_unique(&mut planned.problems, plan.step(&step.value, device).problems.clone());
            }
        }

        planned.materials = materials::of(cell.maker(), plan);
        if cell.built_as.is_some() {
            let Materials { run_files, test_files, .. } = materials::of(cell, plan);
            (planned.materials.run_files, planned.materials.test_files) = (run_files, test_files);
        }
    }

    fn find_tools(&self, planned: &Planned, plan: &Plan, finder: &mut Finder) -> Result<Tools, Findings> {
        let Planned { cell, materials, .. } = planned;
        let dependency = |&index: &usize| {
            let dep = &plan.cells[index];
            Dependency { cell: &dep.cell, materials: &dep.materials, product: dep.product() }
        };
        let context = Context { cell: cell.maker(), materials, deps: planned.deps.iter().map(dependency).collect() };
        let toolchain = toolchain::find(&context, finder);

        // The emulator is looked for even if a compiler is missing, so that one pass names both.
        let platform = platform::of(cell);
        let context = Context { cell, ..context };
        let mut why_not_run = None;
        let mut emulator = None;
        if cell.kind == Kind::Program && !cell.variant.is_wrapped {
            let of_toolchain = toolchain.as_ref().ok().and_then(|toolchain| toolchain.why_not_run(cell));
            why_not_run = of_toolchain.or(platform.why_not_run(cell));
            if why_not_run.is_none() && self.goal != Goal::Inspect {
                emulator = Some(platform.find_emulator(&context, finder));
            }
        }
        Ok(Tools { toolchain: toolchain?.into(), emulator: emulator.transpose()?, why_not_run, goal: self.goal })
    }
}

/// Each library stays where it is needed last, which is after all that need it.
fn link_order(direct: impl Iterator<Item = usize>, plan: &Plan) -> Vec<usize> {
    let mut all = Vec::new();
    for dep in direct {
        all.push(dep);
        all.extend(&plan.cells[dep].deps);
    }

    let mut seen = HashSet::new();
    all.reverse();
    all.retain(|&dep| seen.insert(dep));
    all.reverse();
    all
}

impl Plan {
    fn roots(&self) -> impl Iterator<Item = ActionId> {
        let of_cells = self.cells.iter().filter_map(|planned| planned.build.as_ref()).flat_map(Build::roots);
        let questions = self.cells.iter().flat_map(Planned::questions).copied();
        of_cells.chain(questions).chain(self.steps.iter().flat_map(|step| step.actions.iter().copied()))
    }

    /// The indices of the cells for `Planner::hand_over`.
    pub fn reaching_for_page(&self, results: &Results) -> Vec<usize> {
        let reaches = |run: &PlannedRun| {
            results.get(run.action).is_some_and(|done| run.observe(&done.outcome()).reached_for_page)
        };
        let is_meant = |index: &usize| {
            let Some(build) = &self.cells[*index].build else { return false };
            let asked = build.suite.iter().flat_map(|suite| &suite.askings).map(|asking| &asking.run);
            build.runs().chain(asked).any(reaches)
        };
        (0..self.cells.len()).filter(is_meant).collect()
    }

    /// Every action but those of second looks, inputs first.
    pub fn wanted(&self) -> Vec<ActionId> {
        self.graph.closure(self.roots())
    }

    /// Why some of its cells and steps could not be planned, each reason once.
    pub fn problems(&self) -> Vec<Finding> {
        let mut problems = self.refusal.clone();
        for step in &self.steps {
            extend_unique(&mut problems, step.problems.iter().cloned());
        }
        for planned in &self.cells {
            extend_unique(&mut problems, planned.problems.iter().cloned());
        }
        problems
    }

    /// The one for this device, or the one that all devices share.
    fn find_step(&self, name: &str, device: Option<&str>) -> Option<&PlannedStep> {
        let index_for = |device| self.step_indices.get(&PlannedStep::folder(name, device));
        let index = index_for(None).or_else(|| index_for(device))?;
        Some(&self.steps[*index])
    }

    fn step(&self, name: &str, device: Option<&str>) -> &PlannedStep {
        self.find_step(name, device).expect("a step is planned before what needs it")
    }

    fn take_tools(&mut self, finder: Finder) {
        extend_unique(&mut self.found, finder.found);
        extend_unique(&mut self.missing, finder.missing);
        extend_unique(&mut self.wished, finder.wished);
    }
}
