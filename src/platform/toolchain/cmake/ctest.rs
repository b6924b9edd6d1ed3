//! What `ctest --show-only` says of a project's tests, as a `Listing`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::invocation::{BUILD, Places};
use crate::binary::elf::{self, linkage::Linkage};
use crate::engine::{FilePath, relocations};
use crate::platform::suite::{Listing, Obstacle, Test, TestProgram, from_cmake};

/// What Emscripten writes for one program, the script first.
const EMSCRIPTENS_ENDINGS: [&str; 4] = ["js", "wasm", "data", "worker.js"];
const LONGEST_TIMEOUT: f64 = 24.0 * 60.0 * 60.0;

#[derive(Deserialize)]
struct Document {
    tests: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    name: String,
    /// There is none if CTest cannot find the program.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl Declared {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |property| &property.value)
    }

    fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.property(name).as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    fn patterns(&self, name: &str) -> Vec<String> {
        self.texts(name).map(from_cmake).collect()
    }

    /// Whether one of its fixtures in one role is among another test's in another.
    fn shares_fixture(&self, role: &str, other: &Self, other_role: &str) -> bool {
        self.texts(role).any(|own| other.texts(other_role).any(|fixture| fixture == own))
    }

    fn environment(&self) -> Vec<(String, String)> {
        let pairs = self.texts("ENVIRONMENT").filter_map(|text| text.split_once('='));
        let given: std::collections::BTreeMap<_, _> =
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut variables = given.clone();
        for (name, change) in self.texts("ENVIRONMENT_MODIFICATION").filter_map(|text| text.split_once('=')) {
            let (operation, value) = change.split_once(':').unwrap_or((change, ""));
            let old = variables.remove(name).filter(|old| !old.is_empty());
            let separator = match operation.split('_').next() {
                Some("path") => ":",
                Some("cmake") => ";",
                _ => "",
            };
            let new = match (operation, old) {
                ("unset", _) => None,
                ("reset", _) => given.get(name).cloned(),
                (_, Some(old)) if operation.ends_with("_append") => Some([&old, value].join(separator)),
                (_, Some(old)) if operation.ends_with("_prepend") => Some([value, &old].join(separator)),
                _ => Some(value.into()),
            };
            variables.extend(new.map(|value| (name.to_owned(), value)));
        }
        variables.into_iter().collect()
    }
}

struct Lister<'a> {
    places: &'a Places,
    built: &'a [PathBuf],
    starter: &'a [String],
    /// By path, the index of each program that is in `listing`.
    programs: foldhash::HashMap<PathBuf, Option<usize>>,
    listing: Listing,
}

/// `built` are the files that the build has made, and `starter` the words that CMake puts before its programs.
pub fn list(places: &Places, built: &[PathBuf], starter: &[String], build_type: &str) -> Result<Listing> {
    let mut ctest = Command::new("ctest");
    ctest.current_dir(&places.build).env("PWD", &places.build).args(["--show-only=json-v1", "-C", build_type]);
    let output = ctest.output().context("cannot run ctest")?;
    ensure!(output.status.success(), "CTest cannot list the tests:\n{}", String::from_utf8_lossy(&output.stderr));
    // The scripts that find tests may print something first.
    let text = String::from_utf8_lossy(&output.stdout);
    let start = if text.starts_with('{') { 0 } else { text.find("\n{").unwrap_or(0) };
    let Document { tests } =
        serde_json::from_str(&text[start..]).context("CTest's list of the tests cannot be read")?;

    let mut lister = Lister { places, built, starter, programs: Default::default(), listing: Listing::default() };
    for declared in &tests {
        let test = lister.test(declared, &tests)?;
        lister.listing.tests.push(test);
    }

    let folders = WalkDir::new(&places.build).sort_by_file_name().into_iter();
    for entry in folders
        .filter_entry(|entry| !["CMakeFiles", ".cmake", "Testing"].iter().any(|own| entry.file_name() == *own))
        .flatten()
    {
        if entry.file_type().is_dir() && fs::read_dir(entry.path())?.next().is_none() {
            lister.listing.folders.push(lister.name_of(entry.path()));
        }
    }
    Ok(lister.listing)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Lister<'_> {
    fn name_of(&self, path: &Path) -> FilePath {
        FilePath::between(&self.places.here, path)
    }

    fn relocated(&self, text: &str) -> String {
        let all = relocations(&self.places.here, &self.places.outer);
        all.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    /// From the program on.
    fn without_starter<'c>(&self, command: &'c [String]) -> &'c [String] {
        if let (Some((first, rest)), Some((own, own_rest))) = (command.split_first(), self.starter.split_first())
            && file_name(first) == file_name(own)
        {
            if let Some(rest) = rest.strip_prefix(own_rest) {
                return rest;
            }
            // A project that knows of Emscripten may start node by itself.
            if own == "node"
                && let Some(script) = rest.iter().position(|word| !word.starts_with('-'))
            {
                return &rest[script..];
            }
        }
        command
    }

    fn test(&mut self, declared: &Declared, all: &[Declared]) -> Result<Test> {
        let others = |own_role: &str, role: &str| -> Vec<_> {
            let has_any = declared.texts(own_role).next().is_some();
            let related = all.iter().filter(|other| has_any && declared.shares_fixture(own_role, other, role));
            related.map(|other| other.name.clone()).collect()
        };
        let mut follows: Vec<_> = declared.texts("DEPENDS").map(String::from).collect();
        follows.extend(
            others("FIXTURES_CLEANUP", "FIXTURES_REQUIRED")
                .into_iter()
                .chain(others("FIXTURES_CLEANUP", "FIXTURES_SETUP")),
        );

        let folder = declared.property("WORKING_DIRECTORY").as_str().map(PathBuf::from);
        let folder = folder.filter(|folder| folder.starts_with(&self.places.outer));
        let seconds = declared.property("TIMEOUT").as_f64().filter(|&seconds| seconds > 0.0);
        let is_serial = declared.property("RUN_SERIAL") == true;
        let pass = declared.patterns("PASS_REGULAR_EXPRESSION");
        let command = self.without_starter(&declared.command);
        let mut test = Test {
            name: declared.name.clone(),
            args: command.iter().skip(1).map(|arg| self.relocated(arg)).collect(),
            env: declared.environment().into_iter().map(|(name, value)| (name, self.relocated(&value))).collect(),
            timeout: seconds.map(|seconds| Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT))),
            folder: Some(folder.as_ref().map_or(FilePath::new(BUILD), |folder| self.name_of(folder))),
            ignores_exit: !pass.is_empty(),
            pass,
            fail: declared.patterns("FAIL_REGULAR_EXPRESSION"),
            skip: declared.patterns("SKIP_REGULAR_EXPRESSION"),
            skip_code: declared.property("SKIP_RETURN_CODE").as_i64().and_then(|code| code.try_into().ok()),
            will_fail: declared.property("WILL_FAIL") == true,
            needs: others("FIXTURES_REQUIRED", "FIXTURES_SETUP"),
            follows,
            lock: declared
                .texts("RESOURCE_LOCK")
                .next()
                .or(if is_serial { Some("RUN_SERIAL") } else { None })
                .map(String::from),
            ..Test::default()
        };

        let Some(first) = command.first() else {
            return Ok(Test { obstacle: Some(Obstacle::counting("CTest cannot find its program")), ..test });
        };
        let path: PathBuf = folder.as_ref().unwrap_or(&self.places.build).join(first).components().collect();
        let is_disabled = declared.property("DISABLED") == true;
        match self.program(&path)? {
            _ if is_disabled => test.obstacle = Some(Obstacle::excusing("it is disabled")),
            Some(index) => test.program = index,
            None if path.starts_with(&self.places.build) && !path.exists() => {
                test.obstacle = Some(Obstacle::counting("its program was not built"));
            }
            None => {
                test.obstacle =
                    Some(Obstacle::excusing(format!("it is a script for this machine, run by `{}`", file_name(first))))
            }
        }
        Ok(test)
    }

    /// Its index, if it is a program that the build has made for the device.
    fn program(&mut self, path: &Path) -> Result<Option<usize>> {
        if !self.programs.contains_key(path) {
            let name = self.name_of(path);
            let path_itself = self.places.here.join(&name);
            let program =
                if name.is_below() && self.built.contains(&path_itself) { self.files_of(&path_itself)? } else { None };
            let index = program.map(|files| self.listing.add_program(TestProgram(files)));
            self.programs.insert(path.into(), index);
        }
        Ok(self.programs[path])
    }

    fn files_of(&self, path: &Path) -> Result<Option<Vec<(FilePath, FilePath)>>> {
        let entry = |path: &Path| (FilePath::new(self.name_of(path).file_name()), self.name_of(path));
        let mut start = Vec::new();
        fs::File::open(path)?.take(4).read_to_end(&mut start)?;
        if start == elf::MAGIC {
            return Ok(Some(self.with_libraries(path)?.iter().map(|path| entry(path)).collect()));
        }
        if start == b"\0asm" {
            let (name, gathered) = entry(path);
            return Ok(Some(vec![(FilePath::new(&format!("{}.wasm", name.trim_end_matches(".wasm"))), gathered)]));
        }

        let is_emscriptens =
            self.starter.first().is_some_and(|first| first == "node") && path.with_extension("js").is_file();
        if !is_emscriptens || !["js", "html"].iter().any(|ending| path.extension().is_some_and(|own| own == *ending)) {
            return Ok(None);
        }
        let files = EMSCRIPTENS_ENDINGS.iter().map(|ending| path.with_extension(ending)).filter(|path| path.is_file());
        Ok(Some(files.map(|path| entry(&path)).collect()))
    }

    /// A program, and the build's shared libraries that it needs at any depth.
    fn with_libraries(&self, program: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = vec![program.to_owned()];
        let mut next = 0;
        while let Some(path) = paths.get(next) {
            let bytes = fs::read(path)?;
            let needed = Linkage::of(&object::File::parse(&*bytes)?)?.needed;
            let own = needed.iter().filter_map(|name| self.built.iter().find(|path| path.ends_with(name)));
            crate::model::extend_unique(&mut paths, own.cloned());
            next += 1;
        }
        Ok(paths)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn modifications_follow_the_environment_in_their_order() {
        let changes =
            ["A=path_list_prepend:0", "A=string_append:!", "B=unset:", "C=cmake_list_append:x", "D=set:1", "D=reset:"];
        let properties = json!([
            { "name": "ENVIRONMENT", "value": ["A=1", "B=2", "D=a=b"] },
            { "name": "ENVIRONMENT_MODIFICATION", "value": changes },
        ]);
        let declared: Declared = serde_json::from_value(json!({ "name": "t", "properties": properties })).unwrap();
        let variables: Vec<_> = declared.environment().iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(variables, ["A=0:1!", "C=x", "D=a=b"]);
    }
}
