//! Emscripten's output under node, inside a watcher that sees every refused allocation.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{Emulator, not_enforced};
use crate::engine::{Arg, Artifact, Command, Ending, File, FilePath, Outcome, Tool};
use crate::host::Finder;
use crate::model::{Cell, Code, Failures, Finding, Key, Product, Run, units};

const WATCHER: &str = "_watch.cjs";
const REPORT: &str = "_watch.json";

struct Node {
    tool: Tool,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Watched {
    started: bool,
    finished: bool,
    refused: u64,
    /// The memory's size that the first refused request called for.
    asked: u64,
    env_lost: bool,
    asyncified: bool,
}

pub fn find(finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    let program = finder.chosen("node", "node")?;
    let name = format!("node {}", finder.host.version(&program).unwrap_or_default());
    Some(Arc::new(Node { tool: finder.host.tool(&program, &[]), name }))
}

impl Emulator for Node {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        super::TIMEOUT
    }

    fn unenforced(&self, cell: &Cell) -> Vec<Finding> {
        let settings = &cell.settings;
        let mut findings = Vec::new();
        if settings.wasm_features().is_none() {
            findings.push(not_enforced(Key::Stack, "a stack overflow does not trap in JavaScript output"));
        }
        if settings.browser().is_some_and(|browser| browser.at_least_es6() != browser.version) {
            findings.push(
                not_enforced(Key::Browser, "the JavaScript is ES6, which this browser may not read")
                    .fix("transpile it to ES5 before you ship it"),
            );
        }
        let flags = || cell.recipe.flags.iter().chain(&cell.recipe.link_flags).filter(|flag| !flag.ends_with("=0"));
        if flags().any(|flag| flag.starts_with("--preload-file") || flag.starts_with("--embed-file")) {
            findings.push(not_enforced(Key::MemoryLimit, "packaged files are not counted against `memory-limit`"));
        }
        if flags().any(|flag| flag.contains("SINGLE_FILE")) {
            let warning = not_enforced(Key::WasmFeatures, "a module inside its JavaScript is not checked for features");
            findings.push(warning.fix("remove `-sSINGLE_FILE`"));
        }
        findings
    }

    fn command(&self, product: &Product, _cell: &Cell, run: &Run) -> (Command, Vec<File>) {
        let env: serde_json::Value = run.env.iter().cloned().collect();
        let mut command = Command::new(&self.tool).arg(Arg::in_scratch(WATCHER)).arg(env.to_string());
        command = command.args([REPORT, &product.files[0].name].map(Arg::in_scratch));
        command.report = Some(FilePath::new(REPORT));
        let script = Artifact::Embedded(include_str!("../../toolchains/emscripten/watch.cjs"));
        (command, vec![File { name: FilePath::new(WATCHER), artifact: script }])
    }

    fn causes(&self, outcome: &Outcome, cell: &Cell) -> Vec<Finding> {
        if outcome.ending == Ending::TimedOut {
            return Vec::new();
        }
        let unproven = |message: &str| Finding::error(Code::UnexpectedExit, message);
        let Some(watched) = outcome.report.as_ref().and_then(|json| serde_json::from_slice::<Watched>(json).ok())
        else {
            let message = format!("node {}, and the watcher gave no report", outcome.ending);
            return vec![unproven(&message).fix("watch it with `handheld run`")];
        };
        let mut findings = Vec::new();
        if watched.env_lost && cell.recipe.runs.iter().any(|run| !run.env.is_empty()) {
            let lost = Finding::warning(Code::NotEnforced, "`env` cannot reach a program that hides its `ENV`");
            findings.push(lost.setting("env").fix("remove `-sMODULARIZE` or `--closure`"));
        }
        if watched.asyncified {
            let lost =
                Finding::warning(Code::NotEnforced, "with Asyncify, what `main` returns after a pause can be lost");
            findings.push(lost.setting("expect.exit").fix("end with `exit()`, or check the run with `expect stdout`"));
        }
        if watched.refused > 0 {
            let message = format!("an allocation needed the memory to be {}", units::rough_size(watched.asked));
            let finding = Finding::error(Code::HeapExhausted, message);
            findings.push(cell.exceeded(finding, cell.settings.cap_key(), Some(watched.asked)));
        }
        if !outcome.succeeded() {
            let table = include_str!("../../toolchains/emscripten/run-failures.kdl");
            findings.extend(Failures::recognise(table, &outcome.stderr, cell));
        } else if !watched.started || !watched.finished {
            let fix = "remove the flag that keeps it from running when loaded, such as `-sINVOKE_RUN=0`";
            findings.push(unproven("the script ended without `main` having returned").fix(fix));
        }
        findings
    }
}
