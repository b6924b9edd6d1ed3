//! Finds a cell's engine, and starts the watcher on it.

use serde_json::json;

use super::{Abi, Linked};
use crate::engine::{Arg, Command, File, FilePath, OFFERED_LIST, ROOT, Tool};
use crate::host::Finder;
use crate::model::{Browser, Cell, Findings, Key, Named, Run, SAFARIS_STACK, WasmEngine, wasm_size};
use crate::platform::Product;
use crate::platform::page::{self, Content, PageLauncher};

const REPORT: &str = "_watch.json";

/// The watcher's scripts as one, in a scope of their own: the program's script declares its names globally.
macro_rules! watcher {
    ($($name:literal),*) => {
        concat!(
            "(() => {\n",
            $(include_str!(concat!("watcher/", $name, ".js")),)*
            "})();\n"
        )
    };
}

enum Engine {
    Embedded(Tool),
    Node(Tool),
    Jsc(Tool),
    Page(PageLauncher),
}

pub struct Launcher {
    engine: Engine,
    pub name: String,
    pub has_jit: bool,
}

/// Where a file lies for the watcher, and so in the program's own file system.
fn inside(file: &File) -> File {
    file.named(&file.name.inside())
}

/// A driver that has the name of one of the product's files gets another, so that both can be there.
fn driver_file(path: &FilePath, product: &Product) -> File {
    let driver = inside(&File::source(path));
    let is_taken = product.files().any(|file| file.name == driver.name);
    if is_taken { driver.named(&format!("_{}", driver.name)) } else { driver }
}

impl Launcher {
    pub fn find(engine: WasmEngine, cell: &Cell, finder: &mut Finder) -> Result<Self, Findings> {
        let has_jit = !cell.settings.lacks(Key::Jit) || matches!(engine, WasmEngine::Node | WasmEngine::Chromium);
        if engine == WasmEngine::Embedded {
            return Ok(Self {
                engine: Engine::Embedded(finder.handheld()?),
                name: "embedded (wasmi)".into(),
                has_jit: false,
            });
        }
        if engine.is_browser() {
            let page = PageLauncher::find(engine, cell, finder)?;
            return Ok(Self { name: page.name.clone(), engine: Engine::Page(page), has_jit });
        }

        finder.turn_to("emscripten");
        let program = finder.chosen(engine.name(), engine.name())?;
        let tool = finder.host.tool(&program, &[]);
        if engine == WasmEngine::Jsc {
            // It has no way to tell its version.
            let name = format!("jsc{}", if has_jit { "" } else { " jit=#false" });
            return Ok(Self { engine: Engine::Jsc(tool), name, has_jit });
        }
        let name = format!("node {}", finder.host.version(&program).unwrap_or_default());
        Ok(Self { engine: Engine::Node(tool), name, has_jit })
    }

    pub fn is_page(&self) -> bool {
        matches!(self.engine, Engine::Page(_))
    }

    pub fn launch(&self, abi: Abi, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let files: Vec<_> = files.iter().map(inside).collect();
        let driver = run.driver.as_ref().map(|path| driver_file(path, product));
        let map = product.detail::<Linked>().map(|linked| &linked.map);
        let layout = product.read_back.as_ref();
        // A page's hooks take away what it lacks themselves.
        let mut lacking = None;
        if abi == Abi::Emscripten && !self.is_page() && cell.settings.browser().is_some() {
            let names = page::lacking_in_bare_engine(cell, run);
            let rows: Vec<_> = names.iter().map(|name| json!([name, null])).collect();
            lacking = Some(File::embedded("_lacking.json", json!(rows).to_string()));
        }
        let options = json!({
            "program": product.main.name,
            "abi": abi,
            "map": map.map(|map| &map.name),
            "layout": layout.map(|layout| &layout.name),
            "report": REPORT,
            "args": run.args,
            "env": run.env.iter().cloned().collect::<serde_json::Value>(),
            "files": files.iter().map(|file| &file.name).collect::<Vec<_>>(),
            "test": run.folder().map(|folder| {
                let leaves_files = run.test.as_ref().is_some_and(|rules| rules.leaves_files);
                json!({ "root": ROOT, "folder": folder, "list": OFFERED_LIST, "leavesFiles": leaves_files })
            }),
            "driver": driver.as_ref().map(|driver| &driver.name),
            "cap": wasm_size(cell.limits().cap),
            "stack": cell.maker().limits().wasm_stack(),
            "untilFrames": run.awaited_frames(),
            "untilStdout": run.awaited_text(),
            "keepsLedger": cell.variant.keeps_ledger,
            "profile": cell.variant.profile.map(Named::name),
            "copes": cell.copes_with_refusal(),
            "lacking": lacking.as_ref().map(|file| &file.name),
            "mayHandOver": abi.may_hand_over(cell),
            "isPlayed": !run.play.is_empty(),
        })
        .to_string();

        let (mut command, scripts) = self.start_watcher(abi, options, product, cell, run);
        command.report.get_or_insert(FilePath::new(REPORT));

        let mut inputs = Vec::new();
        if abi == Abi::Emscripten {
            inputs.extend(files.iter().enumerate().map(|(index, file)| file.named(&format!("_files/{index}"))));
        }
        if abi != Abi::Emscripten || driver.is_some() {
            inputs.extend(files);
        }
        if driver.is_some() {
            inputs.push(File::embedded("_program.mjs", "export default handheldProgram();"));
        }
        inputs.extend(driver);
        inputs.extend(lacking);
        inputs.extend(scripts);
        inputs.extend(map.cloned());
        inputs.extend(layout.cloned());
        inputs.extend(product.files().map(|file| product.stand_in(file).clone()));
        (command, inputs)
    }

    /// The command that starts the watcher on this engine, and the scripts that it needs.
    fn start_watcher(
        &self,
        abi: Abi,
        options: String,
        product: &Product,
        cell: &Cell,
        run: &Run,
    ) -> (Command, Vec<File>) {
        match &self.engine {
            Engine::Embedded(tool) => {
                (Command::new(tool).args(["internal", "wasm", &options]).arg(Arg::in_scratch("")), Vec::new())
            }
            Engine::Node(tool) => {
                let mut command = Command::new(tool);
                if abi == Abi::Wasi {
                    // node calls its WASI experimental.
                    command = command.arg("--no-warnings");
                }
                let command = command.arg(Arg::in_scratch("_watch.cjs")).arg(options);
                let script = watcher!(
                    "cap",
                    "memory",
                    "clock",
                    "counter",
                    "folder",
                    "ledger",
                    "profiler",
                    "take-away",
                    "watch",
                    "node"
                );
                (command, vec![File::embedded("_watch.cjs", script)])
            }
            Engine::Jsc(tool) => {
                let mut command = Command::new(tool);
                if !self.has_jit {
                    command = command.arg("--useJIT=false");
                }
                if cell.settings.browser().is_some_and(Browser::is_safari) {
                    command = command.arg(format!("--maxPerThreadStackUsage={SAFARIS_STACK}"));
                }
                let command = command.arg(Arg::in_scratch("_watch.js")).arg("--").arg(options).arg(Arg::in_scratch(""));
                let script = watcher!(
                    "cap",
                    "memory",
                    "clock",
                    "counter",
                    "folder",
                    "ledger",
                    "take-away",
                    "watch",
                    "shell",
                    "jsc"
                );
                (command, vec![File::embedded("_watch.js", script)])
            }
            Engine::Page(page) => {
                let script = watcher!(
                    "cap", "memory", "clock", "counter", "folder", "ledger", "profiler", "watch", "shell", "page"
                );
                let script = File::embedded("_watch.js", script);
                let shipped = product.files().map(|file| file.name.clone()).collect();
                let (command, mut inputs) =
                    page.launch(Content::Program { script: script.name.clone(), shipped }, cell, run);
                inputs.extend([script, File::embedded("_options.json", options)]);
                (command, inputs)
            }
        }
    }
}
