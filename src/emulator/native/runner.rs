//! A command of the user's own in qemu's place, for a real phone or a vendor's emulator.

use std::sync::Arc;
use std::time::Duration;

use crate::emulator::{Emulator, Observation, TIMEOUT_UNDER_QEMU, not_enforced, verdict};
use crate::engine::{Arg, Command, File, FilePath, Outcome, Tool};
use crate::host::Finder;
use crate::model::{Cell, Failures, Finding, Key, Placeholder, Product, Run, Template};

/// How it finds its programs and reaches its device.
const VARIABLES: &[&str] = &["PATH", "HOME", "ANDROID_", "ADB_", "SSH_AUTH_SOCK"];

struct Runner {
    name: String,
    tool: Tool,
    args: Vec<Template>,
    /// The project's files that its words name.
    scripts: Vec<File>,
}

pub fn find(words: &[String], cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    let place = cell.settings.place(Key::Runner);
    let folder = place.map_or(FilePath::new("."), |place| place.folder());
    let program = finder.users_program(&words[0], &folder, place)?;
    let named = words[1..].iter().filter(|word| finder.host.files.is_file(folder.join(word)));
    let scripts = named.map(|word| File::source(&folder.join(word)).named(word)).chain(program.file).collect();
    let parse = |word: &String| Template::parse(word, Placeholder::OF_RUNNERS).expect("the setting was checked");
    let args = words[1..].iter().map(parse).collect();
    Some(Arc::new(Runner { name: format!("runner {}", words[0]), tool: program.tool, args, scripts }))
}

impl Emulator for Runner {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        TIMEOUT_UNDER_QEMU
    }

    fn unenforced(&self, _cell: &Cell) -> Vec<Finding> {
        vec![
            not_enforced(Key::Cpu, "a runner has its own CPU, whatever `cpu` says")
                .fix("run it on the device that is meant"),
        ]
    }

    fn command(&self, product: &Product, _cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let own = super::in_folder(product);
        let values = |placeholder| match placeholder {
            Placeholder::Program => vec![Arg::in_scratch(&own[0].name)],
            Placeholder::Args => run.args.iter().map(Arg::from).collect(),
            _ => run.env.iter().map(|(name, value)| format!("{name}={value}").into()).collect(),
        };
        let command =
            Command::new(&self.tool).inheriting(VARIABLES).args(self.args.iter().flat_map(|word| word.expand(&values)));
        let passes_env = self.args.iter().flat_map(Template::placeholders).any(|used| used == Placeholder::Env);
        let command =
            run.env.iter().filter(|_| !passes_env).fold(command, |command, (name, value)| command.env(name, value));
        let scripts = self.scripts.iter().filter(|script| files.iter().all(|file| file.name != script.name));
        (command, files.iter().chain(scripts).chain(&own).cloned().collect())
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let mut seen = super::unwatched(
            "a program on a runner",
            "build it for a device without a `runner` too",
            outcome,
            cell,
            run,
        );
        seen.causes.extend(super::refused_by_module(outcome, cell));
        if !outcome.succeeded() {
            seen.causes.extend(Failures::recognise(Failures::OF_NATIVE_RUNS, &verdict::printed(outcome), cell));
        }
        seen
    }
}
