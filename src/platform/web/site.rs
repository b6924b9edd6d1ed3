//! A web folder as it is shipped: the platform `web`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::emscripten;
use crate::binary::js::{self, Sources};
use crate::binary::wasm::Module;
use crate::binary::{Inspector, encoded};
use crate::engine::{Command, File, FilePath, Graph, Outcome};
use crate::host::Finder;
use crate::model::{
    Browser, Cell, Finding, Findings, Gap, Key, Kind, Limit, Patterns, PlatformSpec, Run, Severity, ToolchainSpec,
    Variant, WasmEngine,
};
use crate::platform::emulator::{Emulator, Observation, Profiling, Read, not_enforced};
use crate::platform::flags::Format;
use crate::platform::page::{self, Content, PageLauncher, PageReport};
use crate::platform::toolchain::{self, Context, Sdk};
use crate::platform::{Inspection, Platform, Product, Sizing, StackSight, each_once};

static SPEC: PlatformSpec = PlatformSpec {
    name: "web",
    toolchain: "emscripten",
    kinds: &[Kind::Program],
    nodes: &["until frames", "play", "budget download", "includes", "link-flags"],
    links: &["emscripten", "wasm"],
    loads: &[],
    patterns: Patterns::AfterFirst,
    needs_arch: false,
    os: None,
    has_linear_memory: true,
    builds_limits_in: false,
};

/// Where a run has the files that it serves.
const SERVED: &str = "site";

pub struct Site;

impl Platform for Site {
    fn spec(&self) -> &'static PlatformSpec {
        &SPEC
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        &emscripten::SPEC
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        super::Emscripten.find_sdk(context, finder)
    }

    /// One folder is shipped to every device, so a command runs once for all, unless it asks for Emscripten.
    fn lends_compilers(&self, cell: &Cell) -> bool {
        toolchain::asks_for_compilers(cell)
    }

    fn build_failures(&self) -> &'static str {
        super::Emscripten.build_failures()
    }

    fn formats(&self) -> &'static [Format] {
        super::Emscripten.formats()
    }

    fn read_back(&self, _cell: &Cell, _product: &Product, _graph: &mut Graph) -> Option<File> {
        None
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        let page = product.main.name.clone();
        let folder = Folder { page, browser: cell.settings.browser(), modules: Module::on(&cell.settings, None) };

        let beside = product.beside.iter().filter(|file| file.is_folder() || holds_code(&file.name));
        vec![(
            Inspection::new("the scripts and modules", folder),
            [&product.main].into_iter().chain(beside).cloned().collect(),
        )]
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        let mut limits = vec![Limit::Heap, Limit::Stack, Limit::WasmFeatures, Limit::GraphicsMemory];
        if cell.settings.browser().is_some() {
            limits.push(Limit::Javascript);
        }
        limits
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        let cell = context.cell;
        // The profiler reads V8's call stacks.
        let engine = if cell.variant.is_sampled() { WasmEngine::Chromium } else { cell.settings.page_engine() };
        Ok(Arc::new(SiteEmulator(PageLauncher::find(engine, cell, finder)?)))
    }

    fn run_failures(&self) -> &'static str {
        super::Emscripten.run_failures()
    }

    fn has_twin(&self, _cell: &Cell, variant: Variant) -> bool {
        variant.is_sampled()
    }

    fn sizing(&self, _cell: &Cell) -> Sizing {
        Sizing { least_cap: 0, stack: StackSight::Nothing, has_pools: false }
    }
}

fn is_wasm(name: &FilePath) -> bool {
    name.extension() == "wasm"
}

pub fn holds_code(name: &FilePath) -> bool {
    let name = encoded::split(name).map_or(name.clone(), |(inner, _)| inner);
    js::is_script(&name) || js::is_page(&name) || is_wasm(&name)
}

/// Covers the scripts and modules that no run loads.
#[derive(Serialize)]
struct Folder {
    page: FilePath,
    browser: Option<Browser>,
    modules: Module,
}

impl Inspector for Folder {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        anyhow::ensure!(js::is_page(&self.page), "{} is no page; name an .html file first in `output`", self.page);
        let code = files.iter().filter(|(name, _)| holds_code(name));
        let (decoded, failures) =
            encoded::decode_all(code.map(|(name, bytes)| ((*name).clone(), bytes.clone())).collect());
        let unread = |(name, error)| Finding::not_enforced(Gap::BlindSpot, format!("cannot read {name}: {error}"));
        let mut findings: Vec<_> = failures.into_iter().map(unread).collect();

        let (names, contents): (Vec<_>, Vec<_>) = decoded.into_iter().unzip();
        let files: Vec<_> = names.iter().zip(contents).collect();
        if let Some(browser) = self.browser {
            findings.extend(Sources::of_folder(&self.page, &files, FilePath::to_string)?.findings(browser));
        }
        for (name, bytes) in files.iter().filter(|(name, _)| is_wasm(name)) {
            match self.modules.at_run_time(name, bytes) {
                // A loader may well choose another, and a run shows whether it does.
                Ok(admission) => {
                    let doubts = admission.refusal.into_iter().chain(admission.too_large);
                    findings.extend(doubts.map(|finding| Finding { severity: Severity::Warning, ..finding }));
                }
                Err(error) => {
                    findings.push(Finding::not_enforced(Gap::BlindSpot, format!("cannot read {name}: {error}")))
                }
            }
        }
        Ok(findings)
    }
}

struct SiteEmulator(PageLauncher);

impl Emulator for SiteEmulator {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn default_timeout(&self) -> Duration {
        self.0.default_timeout
    }

    fn holds(&self, _cell: &Cell) -> Vec<Limit> {
        vec![Limit::Heap, Limit::WasmFeatures, Limit::Javascript, Limit::GraphicsMemory]
    }

    fn gaps(&self, cell: &Cell) -> Vec<Finding> {
        let message =
            "a page's modules keep the stacks that they were linked with; only the browser's own is the device's";
        let mut gaps = vec![not_enforced(Gap::NeverHeld(Limit::Stack), Key::Stack, message)];
        gaps.extend(page::gaps(cell));
        gaps.extend(page::library_gap(cell, true));
        gaps
    }

    fn grace(&self) -> Duration {
        page::GRACE
    }

    fn pictures(&self, run: &Run) -> Vec<FilePath> {
        page::pictures(run)
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let folder = FilePath::new(SERVED);
        let content =
            Content::Site { folder: folder.clone(), page: product.main.name.clone(), query: run.args.join("&") };
        let (command, mut inputs) = self.0.launch(content, cell, run);
        let served = product.files().chain(files).map(|file| file.named(&folder.join(&file.name.inside())));
        inputs.extend(each_once(served.collect()));
        (command, inputs)
    }

    fn profiling(&self, _cell: &Cell, _product: &Product, _read: Read) -> Result<Profiling, Findings> {
        Ok(Profiling { stops_at_until: true, ..Profiling::default() })
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        match PageReport::of(outcome) {
            Some(report) => report.observation(outcome, cell, run),
            None => Observation::unwatched(outcome, "`handheld doctor` shows which browser was started"),
        }
    }
}
