//! A step, for one device if it uses `{device}`, to one action for each of its files.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::Plan;
use super::size::{MOST_ACTIONS, too_many_actions};
use crate::engine::{Action, ActionId, Arg, Artifact, Command, File, FilePath, Graph, OUT, Tool};
use crate::host::Finder;
use crate::manifest::{Folder, Manifest, output_name};
use crate::model::{Finding, Findings, Input, Located, Pattern, Placeholder, Step, Template, extend_unique, mistake};

const FOLDER: &str = "_steps";

pub struct PlannedStep {
    pub name: Located<String>,
    pub device: Option<String>,
    /// Below the output directory.
    pub folder: FilePath,
    pub actions: Vec<ActionId>,
    /// By their names in `folder`.
    pub outputs: Vec<File>,
    /// Why it, or a step that it needs, could not be planned.
    pub problems: Vec<Finding>,
}

impl PlannedStep {
    pub fn folder(name: &str, device: Option<&str>) -> FilePath {
        FilePath::new(device.unwrap_or_default()).join(FOLDER).join(name)
    }

    /// The step and device that a folder of the output directory is for, if it is a step's.
    pub fn of_folder(folder: &str) -> Option<(&str, Option<&str>)> {
        match folder.split('/').collect::<Vec<_>>()[..] {
            [FOLDER, name] => Some((name, None)),
            [device, FOLDER, name] => Some((name, Some(device))),
            _ => None,
        }
    }

    /// Where other actions see its outputs.
    pub fn folder_as_seen(&self) -> FilePath {
        FilePath::new(OUT).join(&self.folder)
    }

    pub fn files(&self) -> impl Iterator<Item = File> {
        let folder = self.folder_as_seen();
        self.outputs.iter().map(move |file| file.named(&[&*folder, &file.name].join("/")))
    }
}

/// A step after all that it needs, leaving out the known ones.
pub fn in_order<'m>(manifest: &'m Manifest, name: &str, is_known: impl Fn(&str) -> bool) -> Vec<&'m Step> {
    let (mut ordered, mut listed) = (Vec::new(), HashSet::default());
    let mut pending = vec![manifest.step(name)];
    while let Some(&step) = pending.last() {
        let is_due = |name: &str| !listed.contains(name) && !is_known(name);
        if let Some(need) = step.needs.iter().find(|need| is_due(&need.value)) {
            pending.push(manifest.step(&need.value));
            continue;
        }
        pending.pop();
        if is_due(&step.name.value) {
            listed.insert(&*step.name.value);
            ordered.push(step);
        }
    }
    ordered
}

/// By the name of each output, the file of `each` that it is made from.
type Makers = HashMap<FilePath, Option<FilePath>>;

pub struct Expander<'a, 'f> {
    pub step: &'a Step,
    pub device: Option<&'a str>,
    pub folder: Folder<'a>,
    /// Nothing, where the manifest is only being checked.
    pub finder: Option<&'a mut Finder<'f>>,
}

impl Expander<'_, '_> {
    /// The steps that it needs are in `plan` already.
    pub fn plan(mut self, plan: &mut Plan) -> PlannedStep {
        let mut planned = PlannedStep {
            name: self.step.name.clone(),
            device: self.device.map(str::to_owned),
            folder: PlannedStep::folder(&self.step.name.value, self.device),
            actions: Vec::new(),
            outputs: Vec::new(),
            problems: Vec::new(),
        };
        for need in &self.step.needs {
            extend_unique(&mut planned.problems, plan.step(&need.value, self.device).problems.clone());
        }

        if planned.problems.is_empty()
            && let Err(problems) = self.expand(&mut planned, plan)
        {
            planned.actions.clear();
            planned.outputs.clear();
            planned.problems.extend(problems);
        }
        planned
    }

    fn expand(&mut self, planned: &mut PlannedStep, plan: &mut Plan) -> Result<(), Findings> {
        let step = self.step;
        let each: Vec<_> = match &step.each {
            Some(pattern) => self.files(pattern, "", plan)?.into_iter().map(Some).collect(),
            None => vec![None],
        };
        if plan.graph.len() + each.len() > MOST_ACTIONS {
            return Err(too_many_actions().at(&step.name.place).into());
        }

        let mut tools = HashMap::default();
        let mut makers = Makers::with_capacity(each.len());
        planned.outputs.reserve(each.len());
        plan.graph.set_owner(planned.folder.to_string());
        for file in each {
            let stem = file.as_ref().map_or("", |file| file.name.stem());
            let inputs = self.inputs(stem, plan)?;
            let names = self.output_names(file.as_ref(), stem, &mut makers)?;
            let id = self.add(planned, file, inputs, &names, &mut tools, &mut plan.graph)?;
            planned.actions.push(id);
            for (output, name) in plan.graph.outputs(id).into_iter().zip(names) {
                planned.outputs.push(File { name, ..output });
            }
        }

        let folders: HashSet<_> =
            makers.keys().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end])).collect();
        if let Some(name) = makers.keys().find(|name| folders.contains(&name[..])) {
            return Err(mistake(format!("`{name}` is both a file and a folder"), "rename one").at(&step.name.place));
        }
        Ok(())
    }

    fn inputs(&self, stem: &str, plan: &Plan) -> Result<Vec<File>, Findings> {
        let mut inputs = Vec::new();
        for pattern in &self.step.inputs {
            inputs.extend(self.files(pattern, stem, plan)?);
        }
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
        inputs.dedup();
        Ok(inputs)
    }

    /// Enters the names in `makers` too, so that no two actions make the same output.
    fn output_names(&self, each: Option<&File>, stem: &str, makers: &mut Makers) -> Result<Vec<FilePath>, Findings> {
        let mut names = Vec::new();
        for template in &self.step.outputs {
            let name = output_name(&self.fill(&template.value, stem)).map_err(|problem| problem.at(&template.place))?;
            let earlier = makers.insert(name.clone(), each.map(|file| file.name.clone()));
            if let Some(earlier) = earlier {
                return Err(clash(&name, earlier, each).at(&template.place));
            }
            names.push(name);
        }
        Ok(names)
    }

    fn add(
        &mut self,
        planned: &PlannedStep,
        each: Option<File>,
        mut inputs: Vec<File>,
        names: &[FilePath],
        tools: &mut HashMap<String, Tool>,
        graph: &mut Graph,
    ) -> Result<ActionId, Findings> {
        // Outputs are written under their plain names, unless an input is in the way.
        let is_in_the_way = |File { name: input, .. }: &File| {
            names.iter().any(|name| input == name || input.is_inside(name) || name.is_inside(input))
        };
        let outputs = if each.iter().chain(&inputs).any(is_in_the_way) {
            names.iter().map(|name| planned.folder_as_seen().join(name)).collect()
        } else {
            names.to_vec()
        };

        let (program, args) = self.command_line(each.as_ref(), &inputs, &outputs[0]);
        let label = self.label(each.as_ref());
        if let Some(file) = each
            && !inputs.contains(&file)
        {
            inputs.reserve_exact(1);
            inputs.push(file);
        }
        let tool = self.tool(program, &mut inputs, tools)?;

        // A shell would believe the usual `PWD`, and lose its way after `cd`.
        let command = Command { args, shares_jobs: true, ..Command::new(tool) }.env("PWD", ".");
        let estimate = Duration::from_millis(100);
        Ok(graph.add(Action { outputs, estimate, ..Action::new(label, inputs, &[], command.into()) }))
    }

    /// The program and its arguments, with the placeholders filled in.
    fn command_line(&self, each: Option<&File>, inputs: &[File], output: &FilePath) -> (String, Vec<Arg>) {
        let words = &self.step.command;
        let input = each.map(|file| file.name.as_argument()).unwrap_or_default();
        let output = output.as_argument();
        let value = |placeholder| match placeholder {
            Placeholder::Input => input.as_str(),
            Placeholder::Output => &output,
            Placeholder::Stem => each.map_or("", |file| file.name.stem()),
            _ => self.device.unwrap_or_default(),
        };

        let mut args = Vec::with_capacity(words.len());
        for word in &words[1..] {
            if word.value.is_just(Placeholder::Inputs) {
                args.extend(inputs.iter().map(|input| Arg::Text(input.name.as_argument())));
            } else {
                args.push(Arg::Text(word.value.fill(value)));
            }
        }
        let program = if words[0].value.is_just(Placeholder::Input) && !input.contains('/') {
            format!("./{input}")
        } else {
            words[0].value.fill(value)
        };
        (program, args)
    }

    fn label(&self, each: Option<&File>) -> String {
        let [on, file] = each.map_or(["", ""], |file| [" on ", &file.name]);
        let [to, device] = self.device.map_or(["", ""], |device| [" for ", device]);
        ["run step ", &self.step.name.value, on, file, to, device].concat()
    }

    /// A program of the project's own is one of the inputs, whether it is listed there or not.
    fn tool<'t>(
        &mut self,
        program: String,
        inputs: &mut Vec<File>,
        known: &'t mut HashMap<String, Tool>,
    ) -> Result<&'t Tool, Findings> {
        let word = &self.step.command[0];
        let is_own = program.contains('/') && !program.starts_with('/');
        let own = if is_own { Some(FilePath::new(&program)) } else { None };
        if let Some(name) = &own
            && inputs.iter().all(|input| input.name != *name)
        {
            let path = self.folder.files(name).map_err(|problem| problem.at(&word.place))?.remove(0);
            inputs.push(File::source(&path).named(name));
        }
        if known.contains_key(&program) {
            return Ok(&known[&program]);
        }

        let source = inputs.iter().find_map(|input| match &input.artifact {
            Artifact::Source(path) if Some(&input.name) == own.as_ref() => Some(path),
            _ => None,
        });
        let tool = match (&mut self.finder, &own, source) {
            (Some(finder), None, _) => finder.host.tool(&finder.named_at(&program, Some(&word.place))?, &[]),
            (Some(finder), Some(_), Some(path)) => {
                Tool::among_inputs(&program).relying_on(&finder.host.tool(path.as_ref(), &[]))
            }
            _ => Tool::among_inputs(&program),
        };
        Ok(known.entry(program).or_insert(tool))
    }

    fn fill(&self, template: &Template, stem: &str) -> String {
        let device = self.device.unwrap_or_default();
        template.fill(|placeholder| if placeholder == Placeholder::Stem { stem } else { device })
    }

    fn files(&self, pattern: &Pattern, stem: &str, plan: &Plan) -> Result<Vec<File>, Findings> {
        let source = |path: &FilePath| File { name: path.seen_from(&self.step.folder), ..File::source(path) };
        let mut files = Vec::new();
        match pattern {
            Pattern::Known(inputs) => {
                for input in inputs {
                    match input {
                        Input::Path(path) => files.push(source(path)),
                        Input::Step(name) => files.extend(plan.step(name, self.device).files()),
                    }
                }
            }
            Pattern::Late(template) => {
                let paths = self.folder.files(&self.fill(&template.value, stem));
                files.extend(paths.map_err(|problem| problem.at(&template.place))?.iter().map(source));
            }
        }
        Ok(files)
    }
}

fn clash(name: &FilePath, earlier: Option<FilePath>, file: Option<&File>) -> Findings {
    match (earlier, file) {
        (Some(earlier), Some(file)) if earlier != file.name => mistake(
            format!("both {earlier} and {} would make `{name}`", file.name),
            "put `{stem}` in the output's name, and give the files different stems",
        ),
        _ => mistake(format!("the output `{name}` is given twice"), "keep one"),
    }
}
