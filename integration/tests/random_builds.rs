//! Random graphs of steps, and random edits, kills and damage: the next build always equals a clean one.
//!
//! Some steps also read an SDK outside the project, and do not declare it.
//!
//! `HANDHELD_TEST_SEEDS=100..600` tries other seeds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;

use crate::project::Project;

const FOLDERS: usize = 3;
const EVENTS: usize = 25;
const SDK_VERSIONS: usize = 2;

/// A folder of sources, or an earlier step.
#[derive(Clone, Copy, Debug)]
enum Origin {
    Folder(usize),
    Step(usize),
}

/// How a step reads the SDK.
#[derive(Clone, Copy, Debug)]
enum Undeclared {
    /// A file behind the link `current`.
    File,
    /// The file that is named in another, like a response file.
    Named,
    /// The first of two that is there.
    Search,
    /// The names in a folder.
    Listing,
}

impl Undeclared {
    fn script(self) -> &'static str {
        match self {
            Self::File => "cat current/base",
            Self::Named => "cat $(cat choice)/base",
            Self::Search => "cat current/extra || cat v0/base",
            Self::Listing => "ls current",
        }
    }
}

#[derive(Debug)]
struct Step {
    each: Option<Origin>,
    inputs: Vec<Origin>,
    /// How much of its inputs it keeps. Little makes different inputs give the same output.
    bytes: usize,
    undeclared: Option<Undeclared>,
}

impl Step {
    fn random(index: usize, dice: &mut Rng) -> Self {
        let origin = |dice: &mut Rng| {
            if index > 0 && dice.u8(..3) > 0 {
                Origin::Step(dice.usize(..index))
            } else {
                Origin::Folder(dice.usize(..FOLDERS))
            }
        };
        let each = dice.bool().then(|| origin(dice));
        let inputs = (0..dice.usize(usize::from(each.is_none())..3)).map(|_| origin(dice)).collect();
        let ways = [Undeclared::File, Undeclared::Named, Undeclared::Search, Undeclared::Listing];
        let undeclared = if dice.bool() { dice.choice(ways) } else { None };
        Self { each, inputs, bytes: dice.choice([1, 3, 40]).unwrap(), undeclared }
    }

    fn text(&self, index: usize, sdk: &Path) -> String {
        let pattern = |origin: &Origin| match origin {
            Origin::Folder(folder) => format!("\"in{folder}/*\""),
            Origin::Step(step) => format!("\"step:s{step}\""),
        };
        let inputs: String = self.inputs.iter().map(|origin| format!("inputs {}; ", pattern(origin))).collect();
        let (each, own, name) = match &self.each {
            Some(origin) => (format!("each={}", pattern(origin)), "\"{input}\"", "{stem}"),
            None => (String::new(), "", "all"),
        };
        let (sdk, undeclared) = (sdk.display(), self.undeclared.map_or(":", Undeclared::script));
        let script = format!(r#""(cat \"$@\"; cd {sdk}; {undeclared}) | tail -c {} > $0""#, self.bytes);
        format!(
            r#"step "s{index}" {each} {{ {inputs}command "sh" "-c" {script} "{{output}}" "{{inputs}}" {own}; output "{name}"; }}"#
        )
    }
}

struct World {
    project: Project,
    dice: Rng,
    steps: Vec<Step>,
    sources: BTreeMap<String, String>,
}

impl World {
    /// What a clean build gives, worked out without handheld.
    fn expected(&self) -> BTreeMap<String, String> {
        let mut files = self.sources.clone();
        for (index, step) in self.steps.iter().enumerate() {
            let of = |origin: &Origin| {
                let folder = match origin {
                    Origin::Folder(folder) => format!("in{folder}/"),
                    Origin::Step(step) => format!("out/_steps/s{step}/"),
                };
                files.iter().filter(move |(path, _)| path.starts_with(&folder))
            };
            let shared: String =
                step.inputs.iter().flat_map(of).collect::<BTreeMap<_, _>>().into_values().map(String::as_str).collect();
            let undeclared = step.undeclared.map_or(String::new(), |way| self.in_sdk(way.script()));
            let output = |name: &str, own: &str| {
                let all = format!("{shared}{own}{undeclared}");
                (format!("out/_steps/s{index}/{name}"), all[all.len().saturating_sub(step.bytes)..].to_owned())
            };
            let made: Vec<_> = match &step.each {
                Some(origin) => of(origin).map(|(path, text)| output(path.rsplit('/').next().unwrap(), text)).collect(),
                None => vec![output("all", "")],
            };
            files.extend(made);
        }
        files.into_iter().filter_map(|(path, text)| Some((path.strip_prefix("out/")?.into(), text))).collect()
    }

    fn write_manifest(&self) {
        self.project.write(
            "mobile.kdl",
            self.steps
                .iter()
                .enumerate()
                .map(|(index, step)| step.text(index, &self.project.beside("sdk")) + "\n")
                .collect::<String>(),
        );
    }

    /// Few texts, all of one length and with one time, so that only the contents tell them apart.
    fn write_source(&mut self, folder: usize, file: usize) {
        let (path, text) = (format!("in{folder}/{file}"), format!("{}{}", self.dice.u8(..3), self.dice.u8(..3)));
        self.project.write(&path, &text);
        fs::File::open(self.project.root.join(&path))
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30))
            .unwrap();
        self.sources.insert(path, text);
    }

    fn in_sdk(&self, script: &str) -> String {
        self.project.sh(&format!("mkdir -p ../sdk && cd ../sdk && ({script})"))
    }

    fn change_sdk(&mut self) {
        let (version, text) = (self.dice.usize(..SDK_VERSIONS), self.dice.u8(..3));
        let script = match self.dice.u8(..7) {
            0 => format!("ln -sfn v{version} current"),
            1 => "mv v0 aside; mv v1 v0; mv aside v1".into(),
            2 => format!("echo v{version} > choice"),
            3 => format!("rm -f v{version}/extra"),
            4 => format!("rm -f v{version}/extra; printf {text} > v{version}/extra"),
            // It leads nowhere while the other version has no such file.
            5 => "rm -f v0/extra v1/extra; ln -s ../v1/extra v0/extra".into(),
            _ => format!("printf {text} > v{version}/base; touch -d @1000000000 v{version}/base"),
        };
        self.in_sdk(&script);
    }

    fn edit(&mut self) {
        let (folder, file, step) =
            (self.dice.usize(..FOLDERS), self.dice.usize(..4), self.dice.usize(..self.steps.len()));
        match self.dice.u8(..14) {
            0 if file > 0 && self.sources.remove(&format!("in{folder}/{file}")).is_some() => {
                fs::remove_file(self.project.root.join(format!("in{folder}/{file}"))).unwrap();
            }
            1 => self.steps[step] = Step::random(step, &mut self.dice),
            2 => self.steps.truncate(step.max(2)),
            3 => self.steps.push(Step::random(self.steps.len(), &mut self.dice)),
            4..8 => return self.write_source(folder, file),
            _ => return self.change_sdk(),
        }
        self.write_manifest();
    }

    /// Some of the files in the output folder, the build's records or the cache.
    fn damage(&mut self) {
        let (out, cache) = (self.project.root.join("out"), self.project.cache.clone());
        let (top, share) = (self.dice.choice([out.join("_steps"), out, cache]).unwrap(), self.dice.f32());
        let files = walkdir::WalkDir::new(top)
            .sort_by_file_name()
            .into_iter()
            // An edit in a running command's folder cannot be told from the command's own work.
            .filter_entry(|entry| entry.file_name() != "scratch")
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        for path in files.map(walkdir::DirEntry::into_path).collect::<Vec<PathBuf>>() {
            // The empty ones say which folders are handheld's, and those it would otherwise leave alone.
            let mut bytes = fs::read(&path).unwrap_or_default();
            if bytes.is_empty() || self.dice.f32() > share {
                continue;
            }
            let at = self.dice.usize(..bytes.len());
            // A running build may have removed it.
            let _ = match self.dice.u8(..3) {
                0 => fs::remove_file(path),
                1 => fs::write(path, &bytes[..at]),
                _ => {
                    bytes[at] ^= 1;
                    fs::write(path, bytes)
                }
            };
        }
    }

    /// Starts a build, and does something to it a moment later.
    fn meddle(&mut self) {
        let mut build = self.project.command("build").spawn().unwrap();
        std::thread::sleep(Duration::from_micros(self.dice.u64(..80_000)));
        match self.dice.u8(..5) {
            0 | 2 => self.edit(),
            1 => self.damage(),
            _ => build.kill().unwrap(),
        }
        let output = build.wait_with_output().unwrap();
        assert_ne!(output.status.code(), Some(101), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn whatever_happened_before_a_build_equals_a_clean_one() {
    let seeds = std::env::var("HANDHELD_TEST_SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut dice = Rng::with_seed(seed);
        let steps = (0..6).map(|index| Step::random(index, &mut dice)).collect();
        let mut world = World { project: Project::new(""), dice, steps, sources: BTreeMap::new() };
        world.in_sdk("mkdir v0 v1; printf 0 > v0/base; printf 1 > v1/base; ln -s v0 current; echo v0 > choice");
        world.write_manifest();
        (0..FOLDERS * 3).for_each(|index| world.write_source(index / 3, index % 3));
        for event in 0..EVENTS {
            for _ in 0..world.dice.u8(1..4) {
                match world.dice.u8(..10) {
                    0..4 => world.edit(),
                    4..6 => world.damage(),
                    6..8 => world.meddle(),
                    8 => drop(world.project.command("build s1").output()),
                    _ => drop(world.project.run("cache trim --to 40KiB", 0)),
                }
            }
            world.project.json("build", 0);
            assert_eq!(world.project.tree("out"), world.expected(), "seed {seed}, event {event}: {:?}", world.steps);
            assert_eq!(world.project.json("build", 0).ran(), 0, "seed {seed}, event {event}");
        }
    }
}
