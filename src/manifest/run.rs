//! What a target must do to pass: `run`, `tests`, `allow` and `budget`.

use std::collections::HashSet;

use super::node::{self, Args, Node, Problems, Word};
use super::paths::Folder;
use super::target::Reader;
use super::{play, selector};
use crate::engine::FilePath;
use crate::model::{
    Allow, Budget, Code, Findings, Framework, Input, Located, Named, Run, RunFiles, Tests, Until, extend_unique,
    mistake, units,
};

/// The native watcher keeps this much of the output.
const LONGEST_AWAITED_TEXT: usize = 1024;

impl Reader<'_> {
    pub fn run(&mut self, node: &Node, steps: &mut Vec<Word>) -> Run {
        let name = node.head(Args::One, &[], self.problems).first();
        let name = name.and_then(|word| self.problems.read(word, node::name));
        let mut run = Run { name: name.map(|name| name.value), ..Run::plain(node.place()) };
        self.read_into(&mut run, node, &["expect", "timeout", "until", "play", "driver"], steps);
        run
    }

    pub fn tests(&mut self, node: &Node, steps: &mut Vec<Word>) -> Option<Tests> {
        let word = node.head(Args::One, &["only", "exclude"], self.problems).first();
        let [only, exclude] = ["only", "exclude"].map(|name| self.problems.read(node.property(name)?, selector::glob));
        let mut common = Run::plain(node.place());
        self.read_into(&mut common, node, &["timeout"], steps);

        let framework = self.problems.read(word?, Framework::parse)?;
        if let Some(problem) = self.unfit_for(framework.value) {
            self.problems.add(&framework.place, problem);
        }
        Some(Tests { framework, only, exclude, common })
    }

    fn unfit_for(&self, framework: Framework) -> Option<Findings> {
        let (toolchain, name) = (self.toolchain?, framework.name());
        let is_cmake = toolchain.plugin.as_ref().is_some_and(|plugin| plugin.value == "cmake");
        let is_cargo = toolchain.nodes.contains(&"package");
        if framework == Framework::Ctest && !is_cmake {
            Some(mistake("only CMake builds the tests of `ctest`", "write `toolchain=\"cmake\"`"))
        } else if is_cargo != (framework == Framework::Cargo) {
            let fix = if is_cargo { "write `tests \"cargo\"`" } else { "write `toolchain=\"cargo\"`" };
            Some(mistake(format!("the {} toolchain does not build the tests of `{name}`", toolchain.name), fix))
        } else {
            None
        }
    }

    fn run_files(&mut self, node: &Node, steps: &mut Vec<Word>) -> Vec<RunFiles> {
        let words = node.leaf(Args::Some, &["exclude", "at"], self.problems);
        let lists = self.files_by_word(node, words, None, steps);
        let Some(at) = node.property("at").and_then(|word| self.problems.read(word, folder_name)) else {
            return vec![RunFiles {
                files: lists.concat(),
                base: Some(self.folder.path.clone()),
                at: FilePath::new("."),
            }];
        };
        let placed = |(word, files): (&Word, Vec<Input>)| {
            let base = if let [Input::Step(_)] = files[..] { None } else { Some(self.folder.base_of(&word.value)) };
            RunFiles { files, base, at: at.value.clone() }
        };
        words.iter().zip(lists).map(placed).collect()
    }

    /// `singles` are the nodes that the block may have beside its lists.
    fn read_into(&mut self, run: &mut Run, node: &Node, singles: &[&str], steps: &mut Vec<Word>) {
        let mut variables = HashSet::new();
        for child in node.block(singles, &["args", "env", "files"], self.problems) {
            if let Some(problem) = self.misplaced_in_run(child) {
                self.problems.add(child.place(), problem);
                continue;
            }
            let (folder, takes_several) = (self.folder, self.misplaced("driver files").is_none());
            let problems = &mut *self.problems;
            match child.name() {
                "args" => run.args.extend(child.leaf(Args::Any, &[], problems).iter().map(|word| word.value.clone())),
                "env" => run.env.extend(read_env(child, &mut variables, problems)),
                "files" => run.files.extend(self.run_files(child, steps)),
                "until" => run.until = read_until(child, problems),
                "play" => run.play = play::read(child, problems),
                "driver" => {
                    run.driver_files = read_driver(child, folder, takes_several, problems);
                    run.driver = run.driver_files.first().cloned();
                    run.driver_files.retain(|path| Some(path) != run.driver.as_ref());
                }
                "expect" => {
                    child.leaf(Args::None, &["exit", "stdout"], problems);
                    run.exit = child.property("exit").and_then(|word| problems.read(word, exit_code));
                    run.stdout = child.property("stdout").cloned();
                }
                _ => {
                    let word = child.leaf(Args::One, &[], problems).first();
                    run.timeout = word.and_then(|word| problems.read(word, units::parse_duration));
                }
            }
        }

        if let Some(exit) = &run.exit
            && exit.value != 0
            && run.until.is_some()
        {
            self.problems.add(&exit.place, mistake("a run that `until` stops has no exit code", "remove one of them"));
        }
        if let Some(until) = &run.until
            && !run.play.is_empty()
        {
            let fix = "remove `until`, and end `play` with a `wait` for the same";
            self.problems.add(&until.place, mistake("a run with `play` ends after its last step", fix));
        }
    }

    fn misplaced_in_run(&self, node: &Node) -> Option<Findings> {
        let counts_frames = node.name() == "until" && node.property("frames").is_some();
        self.misplaced(if counts_frames { "until frames" } else { node.name() })
    }
}

/// Mono raises its cap to fit the first two, and the last chooses another collector.
const MOVE_MONOS_CAP: [&str; 3] = ["soft-heap-limit", "nursery-size", "mode="];

fn read_env<'a>(node: &'a Node, seen: &mut HashSet<&'a str>, problems: &mut Problems) -> Vec<(String, String)> {
    let names: Vec<_> = node.properties.iter().map(|(name, _)| name.as_str()).collect();
    node.leaf(Args::None, &names, problems);
    for (name, value) in &node.properties {
        if name.is_empty() || name.contains(['=', '\0']) {
            let message = format!("`{name}` cannot name a variable");
            problems.add(&value.place, mistake(message, "write it like `env LANG=\"C\"`"));
        } else if Run::steers_emulator(name) {
            let message = format!("`{name}` would steer the emulator and not the program");
            problems.add(&value.place, mistake(message, "remove it"));
        } else if name == "MONO_GC_PARAMS"
            && let Some(key) = MOVE_MONOS_CAP.iter().find(|key| value.value.contains(*key))
        {
            problems.add(&value.place, mistake(format!("`{key}` would change what `heap` holds"), "remove it"));
        } else if !seen.insert(name) {
            problems.add(&value.place, mistake(format!("`{name}` is given twice"), "keep one"));
        }
    }
    node.properties.iter().map(|(name, value)| (name.clone(), value.value.clone())).collect()
}

fn read_until(node: &Node, problems: &mut Problems) -> Option<Located<Until>> {
    node.leaf(Args::None, &["frames", "stdout"], problems);
    match (node.property("frames"), node.property("stdout")) {
        (Some(_), Some(text)) => {
            problems.add(&text.place, mistake("`until` takes one condition", "keep one"));
            None
        }
        (Some(frames), None) => problems.read(frames, |text| awaited_frames(text).map(Until::Frames)),
        (None, Some(text)) => problems.read(text, |text| awaited_text(text).map(Until::Stdout)),
        (None, None) => None,
    }
}

pub fn awaited_frames(text: &str) -> Result<u32, Findings> {
    match text.parse() {
        Ok(frames) if frames > 0 => Ok(frames),
        _ => Err(mistake(format!("`{text}` is no number of frames"), "write a whole number from 1")),
    }
}

pub fn awaited_text(text: &str) -> Result<String, Findings> {
    if text.is_empty() || text.len() > LONGEST_AWAITED_TEXT {
        let message = format!("a text to wait for takes from 1 to {LONGEST_AWAITED_TEXT} bytes");
        return Err(mistake(message, "write a few words that the program prints"));
    }
    Ok(text.into())
}

fn read_driver(node: &Node, folder: &Folder, takes_several: bool, problems: &mut Problems) -> Vec<FilePath> {
    let words = node.leaf(if takes_several { Args::Some } else { Args::One }, &[], problems);
    let mut files = Vec::new();
    for found in problems.read_all(words, |text| folder.files(text)) {
        extend_unique(&mut files, found.value);
    }
    if files.len() > 1 && !takes_several {
        problems.add(&words[0].place, mistake("a run has one driver", "write a `run` for each"));
    }
    files
}

fn folder_name(text: &str) -> Result<FilePath, Findings> {
    let path = FilePath::new(text);
    if path.is_absolute() || path.levels_up() > 0 {
        let fix = "give a folder below the one in which it starts, like `at=\"inputs\"`";
        return Err(mistake(format!("the program cannot find files at `{text}`"), fix));
    }
    Ok(path)
}

fn exit_code(text: &str) -> Result<i32, Findings> {
    match text.parse::<u8>() {
        Ok(code) => Ok(code.into()),
        Err(_) => Err(mistake(format!("`{text}` is no exit code"), "write a number from 0 to 255")),
    }
}

fn allowable_code(text: &str) -> Result<Code, Findings> {
    let code = Code::parse(text)?;
    if !code.can_be_allowed() {
        return Err(mistake(format!("`{text}` cannot be allowed: it leaves nothing to run"), "mend its cause"));
    }
    Ok(code)
}

pub fn read_allow(node: &Node, problems: &mut Problems) -> Option<Allow> {
    let code = node.leaf(Args::One, &["symbol", "reason"], problems).first();
    let symbol = node.property("symbol").and_then(|word| problems.read(word, selector::glob));
    Some(Allow {
        code: problems.read(code?, allowable_code)?,
        symbol: symbol.map(|glob| glob.value),
        reason: node.property("reason").map(|word| word.value.clone()),
    })
}

pub fn read_budget(node: &Node, problems: &mut Problems) -> Budget {
    node.leaf(Args::None, &["size", "download", "instructions", "increase"], problems);
    Budget {
        size: node.property("size").and_then(|word| problems.read(word, units::parse_size)),
        download: node.property("download").and_then(|word| problems.read(word, units::parse_size)),
        instructions: node.property("instructions").and_then(|word| problems.read(word, units::parse_count)),
        increase: node.property("increase").and_then(|word| problems.read(word, units::parse_percent)),
    }
}
