//! Turns a list of tests into runs, each after those that set it up.

use std::collections::HashMap;
use std::sync::Arc;

use petgraph::graphmap::DiGraphMap;
use regex::Regex;

use super::check::{Runnable, Subject};
use super::runs::Entry;
use super::size::{MOST_ACTIONS, too_many_actions};
use super::suite::SuitePlanner;
use crate::engine::{File, Graph, Offer, Pool};
use crate::model::{Findings, Named, Run, TestRules, listing};
use crate::platform::suite::{Listing, Obstacle, Test};

/// Stands in a folder that a build has left empty, so that tests find that.
const PLACEHOLDER: &str = ".keep";
const NAMED_AS_EXAMPLES: usize = 3;

pub(super) struct Arrangement<'a> {
    pub planner: &'a SuitePlanner<'a>,
    pub listing: &'a Listing,
    pub programs: &'a [Runnable],
}

/// Most tests of a suite have the same patterns.
type Patterns<'a> = HashMap<&'a str, Arc<Regex>>;

impl<'a> Arrangement<'a> {
    /// One entry for each test, in their own order.
    pub fn plan(&self, graph: &mut Graph) -> Result<Vec<Entry>, Findings> {
        let (tests, names) = (&self.listing.tests, distinct_names(&self.listing.tests));
        self.refuse_if_empty(&names)?;
        if graph.len() + tests.len() * usize::from(self.planner.choice.repeat.unwrap_or(1)) > MOST_ACTIONS {
            return Err(too_many_actions().at(&self.planner.tests.framework.place).into());
        }

        let earlier = self.earlier_tests();
        let order = petgraph::algo::toposort(&earlier, None).map_err(|cycle| {
            self.planner
                .error(format!("test \"{}\" waits for itself", names[cycle.node_id()]))
                .fix("mend its `DEPENDS` or fixtures")
        })?;
        let mut obstacles: Vec<_> = tests.iter().zip(&names).map(|(test, name)| self.obstacle(test, name)).collect();
        // As in CTest, a fixture is set up for whatever needs it, even if it was not asked for.
        for &index in &order {
            for (_, setup, &is_needed) in earlier.edges(index) {
                if is_needed && obstacles[index].is_none() {
                    obstacles[setup] = tests[setup].obstacle.clone();
                }
            }
        }

        let around = Offer::new(self.files_around());
        let (mut patterns, mut entries) = (Patterns::new(), HashMap::new());
        // By test: the folders that it and those before it leave.
        let mut left: HashMap<usize, Vec<File>> = HashMap::new();
        for &index in order.iter().rev() {
            let (test, name) = (&tests[index], &names[index]);
            let mut given = Vec::new();
            for (_, before, &is_needed) in earlier.edges(index) {
                match left.get(&before) {
                    Some(folders) => crate::model::extend_unique(&mut given, folders.iter().cloned()),
                    None if is_needed && obstacles[index].is_none() => {
                        obstacles[index] =
                            Some(Obstacle::counting(format!("it needs \"{}\", which is not run", names[before])));
                    }
                    None => {}
                }
            }
            given.sort_by_key(File::producer);

            let is_followed = earlier.neighbors_directed(index, petgraph::Incoming).next().is_some();
            let run = obstacles[index].clone().map_or_else(|| self.run(test, name, is_followed, &mut patterns), Err);
            let entry = match run {
                Err(obstacle) => Entry { name: name.clone(), is_test: true, fate: Err(obstacle) },
                Ok(run) => {
                    let offered =
                        if given.is_empty() { around.clone() } else { Offer::new([around.files(), &given].concat()) };
                    let (entry, own) =
                        self.planner.choice.plan(&self.programs[test.program], self.subject(test, run, offered), graph);
                    given.extend(own);
                    left.insert(index, given);
                    entry
                }
            };
            entries.insert(index, entry);
        }
        Ok((0..tests.len()).filter_map(|index| entries.remove(&index)).collect())
    }

    fn refuse_if_empty(&self, names: &[String]) -> Result<(), Findings> {
        let (tests, framework) = (self.planner.tests, self.planner.tests.framework.value.name());
        if names.is_empty() {
            let error = self.planner.error(format!("`{framework}` finds no test, so nothing can pass"));
            return Err(error.fix("see that the project builds its tests; CMake may need `options` for that").into());
        }
        let is_unknown = self.listing.tests.iter().any(|test| test.is_group);
        if is_unknown || names.iter().any(|name| tests.leaves_out(name).is_none()) {
            return Ok(());
        }

        let written = [("only", &tests.only), ("exclude", &tests.exclude)];
        let written =
            written.iter().filter_map(|(name, glob)| Some(format!("`{name}=\"{}\"`", glob.as_ref()?.value.glob())));
        let error = self.planner.error(format!("with {}, no test is left, so nothing can pass", listing(written)));
        let examples = listing(names.iter().take(NAMED_AS_EXAMPLES).map(|name| format!("\"{name}\"")));
        Err(error.fix(format!("change that; there are tests such as {examples}")).into())
    }

    /// An edge leads from a test to each that comes before it, and says whether it cannot run without that.
    fn earlier_tests(&self) -> DiGraphMap<usize, bool> {
        let tests = &self.listing.tests;
        let indices: HashMap<_, _> = tests.iter().map(|test| &test.name).zip(0..).collect();
        let mut earlier = DiGraphMap::new();
        for (index, test) in tests.iter().enumerate() {
            earlier.add_node(index);
            for (names, is_needed) in [(&test.follows, false), (&test.needs, true)] {
                for &other in names.iter().filter_map(|name| indices.get(name)).filter(|&&other| other != index) {
                    earlier.add_edge(index, other, is_needed);
                }
            }
        }
        earlier
    }

    fn obstacle(&self, test: &Test, name: &str) -> Option<Obstacle> {
        let SuitePlanner { maker, tests, choice, .. } = self.planner;
        let unasked = || tests.leaves_out(name).map(Obstacle::excusing).or_else(|| choice.leaves_out(name));
        let own = if test.is_group { None } else { unasked().or(test.obstacle.clone()) };
        own.or_else(
            || if self.programs.is_empty() { Some(Obstacle::counting(maker.build.why_not_asked())) } else { None },
        )
    }

    fn files_around(&self) -> Vec<File> {
        let made = self.planner.maker.build.product.suite.iter().flat_map(|suite| suite.files.iter().cloned());
        made.chain(self.listing.folders.iter().map(|folder| File::embedded(&folder.join(PLACEHOLDER), ""))).collect()
    }

    fn run(&self, test: &'a Test, name: &str, leaves_files: bool, known: &mut Patterns<'a>) -> Result<Run, Obstacle> {
        if self.programs.is_empty() {
            return Err(Obstacle::counting(self.planner.maker.build.why_not_asked()));
        }
        if let Some((variable, _)) = test.env.iter().find(|(variable, _)| Run::steers_emulator(variable)) {
            return Err(Obstacle::counting(format!("it sets `{variable}`, which would steer the emulator")));
        }
        let mut compile = |patterns: &'a [String]| {
            let one = |pattern: &'a String| {
                if !known.contains_key(&**pattern) {
                    let unreadable = |_| Obstacle::counting(format!("its expression `{pattern}` cannot be read"));
                    known.insert(pattern, Regex::new(pattern).map_err(unreadable)?.into());
                }
                Ok(known[&**pattern].clone())
            };
            patterns.iter().map(one).collect::<Result<Vec<_>, Obstacle>>()
        };
        let rules = TestRules {
            folder: test.folder.clone(),
            leaves_files,
            ignores_exit: test.ignores_exit,
            pass: compile(&test.pass)?,
            fail: compile(&test.fail)?,
            skip: compile(&test.skip)?,
            skip_code: test.skip_code,
            will_fail: test.will_fail,
        };

        let Run { args, env, timeout, .. } = &self.planner.tests.common;
        let not_overridden = test.env.iter().filter(|(name, _)| env.iter().all(|(own, _)| own != name));
        Ok(Run {
            name: Some(name.into()),
            args: [&test.args[..], args].concat(),
            env: not_overridden.chain(env).cloned().collect(),
            timeout: timeout.clone().or(test.timeout.map(|limit| self.planner.tests.framework.with(limit))),
            test: Some(rules),
            ..self.planner.tests.common.clone()
        })
    }

    fn subject(&self, test: &Test, run: Run, offered: Offer) -> Subject {
        let from_start =
            |file: &File| test.folder.as_ref().map_or(file.clone(), |folder| file.named(&folder.join(&file.name)));
        Subject {
            run,
            files: self.planner.maker.planned.materials.test_files.iter().map(from_start).collect(),
            program: self.listing.programs.get(test.program).cloned(),
            offered,
            pool: test.lock.as_ref().map(Pool::named),
        }
    }
}

/// Two folders of a project may each have a test of one name. A group that could not be asked has the name "tests".
fn distinct_names(tests: &[Test]) -> Vec<String> {
    let mut counts = HashMap::new();
    let name = |test: &Test| {
        let name = if test.is_group { format!("{}tests", test.name) } else { test.name.clone() };
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            number => format!("{name} ({number})"),
        }
    };
    tests.iter().map(name).collect()
}
