//! Cells and steps to actions. The graph is whole before anything runs.

mod check;
mod explain;
mod step;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use check::Check;
pub use explain::Explanation;
pub use step::PlannedStep;

use crate::emulator::{self, Emulator};
use crate::engine::{ActionId, File, FilePath, Graph};
use crate::host::{Finder, Found, Host, Missing};
use crate::manifest::{Folder, Manifest, Selected};
use crate::model::{
    Cell, Code, Finding, HeaderFolder, Input, Kind, Layer, Located, Materials, Preload, Product, Run, Variant,
    extend_unique,
};
use crate::toolchain::{self, Context, Dependency, Toolchain};

const MOST_ACTIONS: usize = 500_000;

fn too_many_actions() -> Finding {
    let finding = Finding::error(Code::Manifest, format!("with this, the build has over {MOST_ACTIONS} actions"));
    finding.fix("select fewer targets or devices, or let one action take several files")
}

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
    /// The selected cells and the libraries that they need, each after its libraries.
    pub cells: Vec<Planned>,
    /// Indices into `cells`, in the order of selection.
    pub selected: Vec<usize>,
    /// Each after those that it needs.
    pub steps: Vec<PlannedStep>,
    step_indices: HashMap<FilePath, usize>,
    /// By the indices of a cell and of one of its checks. They are planned once the checks have run.
    pub explanations: BTreeMap<(usize, usize), Explanation>,
    pub found: Vec<Found>,
    pub missing: Vec<Missing>,
}

pub struct Planned {
    pub cell: Arc<Cell>,
    /// Indices of its libraries at any depth, each before those that it needs.
    pub deps: Vec<usize>,
    pub materials: Materials,
    /// Nothing, if the device cannot take it, or if it or a library has `problems`.
    pub build: Option<Build>,
    pub problems: Vec<Finding>,
}

pub struct Build {
    pub toolchain: Box<dyn Toolchain>,
    pub product: Product,
    pub emulator: Option<Arc<dyn Emulator>>,
    /// For a program that nothing can run.
    pub why_not_run: Option<&'static str>,
    pub checks: Vec<Check>,
}

impl Build {
    /// The actions that make its files, and what its runs need beside.
    pub fn producers(&self) -> impl Iterator<Item = ActionId> {
        let for_runs = self.product.for_watcher.iter().filter(|_| self.emulator.is_some());
        self.product
            .files
            .iter()
            .chain(&self.product.read_back)
            .chain(&self.product.named_module)
            .chain(for_runs)
            .filter_map(File::producer)
    }
}

pub struct Planner<'a> {
    pub manifest: &'a Manifest,
    pub overrides: &'a Layer,
    pub host: &'a Host<'a>,
    pub goal: Goal,
}

impl Planner<'_> {
    pub fn plan(&self, selected: &Selected) -> Plan {
        let mut plan = Plan::default();
        for (name, device) in &selected.steps {
            self.add_step(name, device.as_deref(), &mut plan);
        }
        // By target and device; and for one that differs from the cell that could be selected, by whom it is for.
        let mut indices: HashMap<(String, String, Option<String>), usize> = HashMap::new();
        for root in &selected.cells {
            let own_key = (root.target.value.clone(), root.device.value.clone(), None);
            let mut pending = vec![(own_key.clone(), root.clone())];
            while let Some((key, cell)) = pending.last().cloned() {
                let dep_key = |dep: &Located<String>| {
                    let is_apart = cell.variant != Variant::Shipped || self.manifest.is_program(&dep.value);
                    (dep.value.clone(), cell.maker().device.value.clone(), is_apart.then(|| root.name()))
                };
                let direct: Vec<_> = cell.maker().recipe.deps.iter().map(dep_key).collect();
                if let Some(absent) = direct.iter().find(|dep| !indices.contains_key(dep)) {
                    pending
                        .push((absent.clone(), Arc::new(self.manifest.dependency(&absent.0, &cell, self.overrides))));
                    continue;
                }
                let deps = link_order(direct.iter().map(|dep| indices[dep]), &plan);
                indices.entry(key).or_insert_with(|| self.add_cell(cell, deps, &mut plan));
                pending.pop();
            }
            plan.selected.push(indices[&own_key]);
        }
        plan
    }

    /// Adds a step after those that it needs, unless it is there.
    fn add_step(&self, name: &str, device: Option<&str>, plan: &mut Plan) {
        let mut pending = vec![name];
        while let Some(step) = pending.last().map(|name| self.manifest.step(name)) {
            if let Some(need) = step.needs.iter().find(|need| plan.find_step(&need.value, device).is_none()) {
                pending.push(&need.value);
                continue;
            }
            pending.pop();
            if plan.find_step(&step.name.value, device).is_none() {
                let folder = Folder { files: self.host.files, path: step.folder.clone() };
                let mut tools = Finder::new(self.host, &self.manifest.tools);
                let (device, finder) =
                    (device.filter(|_| step.per_device), Some(&mut tools).filter(|_| self.goal != Goal::Check));
                let planned = step::Expander { step, device, folder, finder }.plan(plan);
                plan.take_tools(tools);
                plan.step_indices.insert(planned.folder.clone(), plan.steps.len());
                plan.steps.push(planned);
            }
        }
    }

    fn add_cell(&self, cell: Arc<Cell>, deps: Vec<usize>, plan: &mut Plan) -> usize {
        let mistakes = |each: &Cell| self.manifest.mistakes_in(each, self.host.files, self.overrides);
        let all = cell.built_as.iter().chain([&cell]).flat_map(|each| mistakes(each));
        let mut problems: Vec<_> = all.filter(Finding::is_error).collect();
        problems.dedup();
        let mut planned = Planned { cell: cell.clone(), deps, materials: Materials::default(), build: None, problems };
        if plan.graph.len() + cell.recipe.sources.len() > MOST_ACTIONS {
            planned.problems.push(too_many_actions().at(&cell.target.place));
        } else if cell.obstacle().is_none() {
            for each in [cell.maker(), &cell] {
                let device = Some(each.device.value.as_str());
                for step in &each.recipe.steps {
                    self.add_step(&step.value, device, plan);
                    extend_unique(&mut planned.problems, plan.step(&step.value, device).problems.clone());
                }
            }
            planned.materials = self.materials(cell.maker(), plan);
            if cell.built_as.is_some() {
                planned.materials.run_files = self.materials(&cell, plan).run_files;
            }
            if planned.problems.is_empty() && self.goal != Goal::Check {
                planned.build = self.build(&mut planned, plan);
            }
        }
        plan.cells.push(planned);
        plan.cells.len() - 1
    }

    fn materials(&self, cell: &Cell, plan: &Plan) -> Materials {
        let step = |name: &str| plan.step(name, Some(&cell.device.value));
        let files = |input: &Input| match input {
            Input::Path(path) => vec![File::source(path)],
            Input::Step(name) => step(name).files().collect(),
        };
        let folder = |input: &Input| match input {
            Input::Path(path) => HeaderFolder { path: path.clone(), generated: None },
            Input::Step(name) => HeaderFolder { path: step(name).folder_as_seen(), generated: Some(files(input)) },
        };
        let is_source = |file: &File| cell.toolchain.extensions.contains(&file.name.extension());
        let (sources, beside_sources) = cell.recipe.sources.iter().flat_map(files).partition(is_source);
        let includes = cell.recipe.includes.iter().map(folder).collect();
        let seen_from = |folder: &FilePath, inputs: &[Input]| -> Vec<File> {
            inputs.iter().flat_map(files).map(|file| file.named(&file.name.seen_from(folder))).collect()
        };
        let mounted = |preload: &Preload| {
            let base = match (&preload.base, &preload.files[..]) {
                (None, [Input::Step(name)]) => step(name).folder_as_seen(),
                (base, _) => base.clone().expect("only a step has no base"),
            };
            let below =
                |name: &FilePath| name.strip_prefix(&*base).filter(|_| &*base != ".").unwrap_or(name).to_owned();
            let at = |file: File| file.named(&format!("{}/{}", preload.at, below(&file.name)));
            preload.files.iter().flat_map(files).map(at).collect::<Vec<_>>()
        };
        let of_run = |run: &Run| run.files.iter().flat_map(|(folder, inputs)| seen_from(folder, inputs)).collect();
        Materials {
            sources,
            beside_sources,
            includes,
            inputs: cell.recipe.inputs.iter().flat_map(files).collect(),
            preloaded: cell.recipe.preloads.iter().flat_map(mounted).collect(),
            run_files: cell.recipe.runs.iter().map(of_run).collect(),
        }
    }

    fn build(&self, planned: &mut Planned, plan: &mut Plan) -> Option<Build> {
        let Planned { cell, materials, problems, .. } = planned;
        let dependency = |&index: &usize| {
            let Planned { cell, materials, build, .. } = &plan.cells[index];
            Dependency { cell, materials, product: build.as_ref().map(|build| &build.product) }
        };
        let context = Context { cell: cell.maker(), materials, deps: planned.deps.iter().map(dependency).collect() };
        let mut finder = Finder::new(self.host, &self.manifest.tools);
        let toolchain = toolchain::find(&context, &mut finder);
        let is_checked = cell.variant != Variant::Wrapped;
        let is_program = is_checked && cell.kind == Kind::Program;
        let why_not_run =
            toolchain.as_ref().and_then(|toolchain| toolchain.why_not_run(cell)).or(emulator::why_none(cell));
        let why_not_run = why_not_run.filter(|_| is_program);
        let is_run = is_program && self.goal != Goal::Inspect && why_not_run.is_none();
        let emulator = is_run.then(|| emulator::find(cell, &mut finder));
        problems.extend(finder.missing.iter().map(|missing| missing.finding.clone()).chain(finder.refusals.drain(..)));
        plan.take_tools(finder);

        let (toolchain, emulator) = (toolchain?, emulator.map_or(Some(None), |found| found.map(Some))?);
        let products: Vec<_> =
            planned.deps.iter().map(|&dep| Some(&plan.cells[dep].build.as_ref()?.product)).collect::<Option<_>>()?;
        plan.graph.set_owner(cell.name());
        let product = toolchain
            .plan(cell.maker(), materials, &products, &mut plan.graph)
            .map_err(|problem| problems.push(cell.review(*problem)))
            .ok()?;
        let checks = match is_checked && self.goal != Goal::Launch {
            true => check::plan(cell, &product, materials, emulator.as_ref(), &mut plan.graph),
            false => Vec::new(),
        };
        Some(Build { toolchain, product, emulator, why_not_run, checks })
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

impl Plan {
    /// Every action that the cells and steps need, inputs first.
    pub fn wanted(&self) -> Vec<ActionId> {
        let builds = self.cells.iter().filter_map(|planned| planned.build.as_ref());
        let of_cells = builds.flat_map(|build| build.producers().chain(build.checks.iter().map(|check| check.action)));
        self.graph.closure(of_cells.chain(self.steps.iter().flat_map(|step| step.actions.iter().copied())))
    }

    /// Why some of its cells and steps could not be planned, each reason once.
    pub fn problems(&self) -> Vec<Finding> {
        let all =
            self.steps.iter().map(|step| &step.problems).chain(self.cells.iter().map(|planned| &planned.problems));
        let mut problems = Vec::new();
        extend_unique(&mut problems, all.flatten().cloned());
        problems
    }

    /// The one for this device, or the one that all devices share.
    fn find_step(&self, name: &str, device: Option<&str>) -> Option<&PlannedStep> {
        let index =
            [None, device].into_iter().find_map(|device| self.step_indices.get(&PlannedStep::folder(name, device)));
        index.map(|&index| &self.steps[index])
    }

    fn step(&self, name: &str, device: Option<&str>) -> &PlannedStep {
        self.find_step(name, device).expect("a step is planned before what needs it")
    }

    fn take_tools(&mut self, finder: Finder) {
        extend_unique(&mut self.found, finder.found);
        extend_unique(&mut self.missing, finder.missing);
    }
}
