//! What a target says beside settings: what it is made from, and what it must do to pass.

use std::collections::HashSet;
use std::time::Duration;

use globset::GlobMatcher;

use super::{Code, Finding, Input, Located, Move, Place, Template, TestRules, Tests};
use crate::engine::FilePath;

/// The name that reports give to the run of a program that declares none.
pub const DEFAULT_RUN: &str = "default";

/// A program and its arguments.
pub type Words = Vec<Located<Template>>;

/// A command that is run on what was built.
#[derive(Clone, Debug)]
pub struct Post {
    pub command: Words,
    /// The files that take its input's place. With none, it changes that file.
    pub outputs: Vec<FilePath>,
}

/// What Cargo is to build.
#[derive(Clone, Debug)]
pub struct Package {
    pub name: Located<String>,
    pub manifest: FilePath,
    pub profile: String,
    pub features: Option<String>,
    pub default_features: bool,
    pub bin: Option<Located<String>>,
}

/// What MSBuild is to describe.
#[derive(Clone, Debug)]
pub struct CsharpProject {
    pub path: Located<FilePath>,
    pub configuration: String,
    /// One of its `TargetFrameworks`.
    pub framework: Option<String>,
    /// Whether its text gives it the `OutputType` of a program. Only MSBuild knows for sure.
    pub looks_like_program: bool,
    /// Whether the target has its kind from that.
    pub gives_kind: bool,
}

/// A node that only the target's plugin knows.
#[derive(Clone, Debug)]
pub struct PluginNode {
    pub name: Located<String>,
    pub args: Vec<String>,
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub enum Reference {
    File(FilePath),
    /// One of the runtime's own assemblies, such as `System.Core`.
    Framework(String),
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Nothing, for the run of a program that declares none.
    pub name: Option<String>,
    pub place: Place,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub exit: Option<Located<i32>>,
    pub stdout: Option<Located<String>>,
    pub timeout: Option<Located<Duration>>,
    pub until: Option<Located<Until>>,
    /// The run ends after the last.
    pub play: Vec<Located<Move>>,
    /// A script or a source that loads the program, and is run in its place.
    pub driver: Option<FilePath>,
    /// The driver's other files.
    pub driver_files: Vec<FilePath>,
    pub files: Vec<RunFiles>,
    pub test: Option<TestRules>,
}

/// Files that a program finds as it runs.
#[derive(Clone, Debug)]
pub struct RunFiles {
    pub files: Vec<Input>,
    /// The folder that `at` stands for. Nothing, for a step's.
    pub base: Option<FilePath>,
    /// From the folder in which the program starts.
    pub at: FilePath,
}

/// Flags that only some of a target's sources are compiled with.
#[derive(Clone, Debug)]
pub struct SourceFlags {
    pub sources: Vec<Input>,
    pub flags: Vec<String>,
}

/// When a program that never exits has done enough.
#[derive(Clone, Debug)]
pub enum Until {
    Frames(u32),
    Stdout(String),
}

/// Files that are packaged with a program.
#[derive(Clone, Debug)]
pub struct Preload {
    pub files: Vec<Input>,
    /// The file or folder that `at` stands for. Nothing, for a step's.
    pub base: Option<FilePath>,
    pub at: String,
}

impl Run {
    pub fn plain(place: &Place) -> Self {
        Self {
            name: None,
            place: place.clone(),
            args: Vec::new(),
            env: Vec::new(),
            exit: None,
            stdout: None,
            timeout: None,
            until: None,
            play: Vec::new(),
            driver: None,
            driver_files: Vec::new(),
            files: Vec::new(),
            test: None,
        }
    }

    /// Whether a variable of this name would reach the emulator.
    pub fn steers_emulator(variable: &str) -> bool {
        ["QEMU_", "HANDHELD_", "LD_PRELOAD"].iter().any(|start| variable.starts_with(start))
    }

    pub fn awaited_text(&self) -> Option<&str> {
        let Until::Stdout(text) = &self.until.as_ref()?.value else { return None };
        Some(text)
    }

    pub fn awaited_frames(&self) -> Option<u32> {
        let Until::Frames(frames) = self.until.as_ref()?.value else { return None };
        Some(frames)
    }

    /// What reports call it.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_RUN)
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        let kind = if self.test.is_some() { "test" } else { "run" };
        self.name.as_ref().map_or("the program".into(), |name| format!("{kind} \"{name}\""))
    }

    /// Where a test starts, if it finds the project's files around it.
    pub fn folder(&self) -> Option<&FilePath> {
        self.test.as_ref()?.folder.as_ref()
    }
}

#[derive(Clone, Debug)]
pub struct Allow {
    pub code: Located<Code>,
    pub symbol: Option<GlobMatcher>,
    pub reason: Option<String>,
}

impl Allow {
    pub fn matches(&self, finding: &Finding) -> bool {
        let symbol_matches = |glob: &GlobMatcher| finding.symbol.as_ref().is_some_and(|symbol| glob.is_match(symbol));
        self.code.value == finding.code && self.symbol.as_ref().is_none_or(symbol_matches)
    }
}

/// What a target, or one of its `on` blocks, says beside settings.
#[derive(Clone, Default, Debug)]
pub struct Recipe {
    pub sources: Vec<Input>,
    pub source_flags: Vec<SourceFlags>,
    pub includes: Vec<Input>,
    pub inputs: Vec<Input>,
    pub preloads: Vec<Preload>,
    /// Those that any of its lists of files names.
    pub steps: Vec<Located<String>>,
    pub defines: Vec<String>,
    pub flags: Vec<String>,
    pub link_flags: Vec<String>,
    pub deps: Vec<Located<String>>,
    pub references: Vec<Located<Reference>>,
    /// A program that declares none has a plain one, which `tests` take the place of in a build.
    pub runs: Vec<Run>,
    pub tests: Option<Tests>,
    pub allows: Vec<Allow>,
    pub budget: Budget,
    pub command: Option<Words>,
    /// Whether that command finds its folder as it left it.
    pub keeps_tree: bool,
    /// From the folder of the target's manifest file. Without a command, they are there already. Where the platform
    /// takes patterns, all but the first may be one.
    pub outputs: Vec<Located<FilePath>>,
    pub package: Option<Package>,
    pub project: Option<CsharpProject>,
    pub plugin_nodes: Vec<PluginNode>,
    pub posts: Vec<Post>,
    pub build_for: Option<Located<String>>,
    /// Patterns for the functions that a debugger steps through beside those in assembly.
    pub stepped: Vec<String>,
    /// No manifest says so: a run in a bare engine has shown it.
    pub reached_for_page: bool,
}

impl Recipe {
    pub fn all_flags(&self) -> impl Iterator<Item = &String> {
        self.flags.iter().chain(&self.link_flags)
    }

    pub fn is_prebuilt(&self) -> bool {
        self.command.is_none() && !self.outputs.is_empty()
    }

    pub fn has_driver(&self) -> bool {
        self.runs.iter().any(|run| run.driver.is_some())
    }

    pub fn needs_page(&self) -> bool {
        self.reached_for_page || self.budget.download.is_some() || self.runs.iter().any(|run| !run.play.is_empty())
    }

    /// What only drivers run is a library, which needs no `main` and must outlive one.
    pub fn needs_main(&self) -> bool {
        self.tests.is_some() || self.runs.iter().any(|run| run.driver.is_none())
    }

    /// Whether its build makes programs of their own for the tests.
    pub fn builds_tests(&self) -> bool {
        self.tests.as_ref().is_some_and(|tests| tests.framework.value.has_own_programs())
    }

    /// Whether it needs no program but those.
    pub fn has_only_tests(&self) -> bool {
        self.builds_tests() && self.runs_beside_tests().next().is_none()
    }

    /// The runs that a build makes beside any tests, each with its index.
    pub fn runs_beside_tests(&self) -> impl Iterator<Item = (usize, &Run)> {
        self.runs.iter().enumerate().filter(|(_, run)| self.tests.is_none() || run.name.is_some())
    }

    pub fn uses_threads(&self) -> bool {
        self.all_flags().any(|flag| flag == "-pthread" || (flag.contains("USE_PTHREADS") && !flag.ends_with("=0")))
    }

    pub fn add(&mut self, other: &Self) {
        let other = other.clone();
        add_new_inputs(&mut self.sources, other.sources);
        add_new_inputs(&mut self.includes, other.includes);
        add_new_inputs(&mut self.inputs, other.inputs);

        self.source_flags.extend(other.source_flags);
        self.preloads.extend(other.preloads);
        self.steps.extend(other.steps);
        self.defines.extend(other.defines);
        self.flags.extend(other.flags);
        self.link_flags.extend(other.link_flags);
        self.deps.extend(other.deps);
        self.references.extend(other.references);
        self.runs.extend(other.runs);
        self.allows.extend(other.allows);
        self.outputs.extend(other.outputs);
        self.plugin_nodes.extend(other.plugin_nodes);
        self.posts.extend(other.posts);

        if other.command.is_some() {
            (self.command, self.keeps_tree) = (other.command, other.keeps_tree);
        }
        self.tests = other.tests.or(self.tests.take());
        self.package = other.package.or(self.package.take());
        self.project = other.project.or(self.project.take());
        self.build_for = other.build_for.or(self.build_for.take());
        self.budget.size = other.budget.size.or(self.budget.size.take());
        self.budget.download = other.budget.download.or(self.budget.download.take());
        self.budget.instructions = other.budget.instructions.or(self.budget.instructions.take());
        self.budget.increase = other.budget.increase.or(self.budget.increase.take());
    }
}

/// A target can have thousands of sources, which is too many for `extend_unique`.
fn add_new_inputs(list: &mut Vec<Input>, more: Vec<Input>) {
    let mut seen: HashSet<_> = list.iter().cloned().collect();
    for input in more {
        if seen.insert(input.clone()) {
            list.push(input);
        }
    }
}

#[derive(Clone, Default, Debug)]
pub struct Budget {
    pub size: Option<Located<u64>>,
    /// Of what a run of a page fetches, with gzip.
    pub download: Option<Located<u64>>,
    /// For each run.
    pub instructions: Option<Located<u64>>,
    /// In percent, over a baseline.
    pub increase: Option<Located<u32>>,
}
