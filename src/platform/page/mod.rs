//! Runs a page in a real browser that has been made to behave as the device's does.
//!
//! A run's action is `handheld internal page`, which is in `runner`. It serves the files, puts the scripts of `hooks/`
//! into each page and worker, drives the browser, and leaves a `PageReport`.

mod lacking;
mod report;
mod request;
mod runner;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use lacking::{blame_lacking_api, lacking_in_bare_engine, late_api, library_gap};
pub use report::PageReport;
pub use request::Content;
pub use runner::run_page;

use super::emulator::{self, TIMEOUT, TIMEOUT_WITHOUT_JIT, not_enforced};
use crate::engine::{Command, Digest, File, FilePath, Tool};
use crate::host::{Finder, Remedy};
use crate::model::{Cell, Code, Finding, Findings, Gap, Key, Move, Run, Template, WasmEngine};
use request::{Browser, Request};

const REQUEST: &str = "_page.json";
const REPORT: &str = "_page-report.json";
/// Where a run's pictures are written. They are published by their names in it.
const PICTURES: &str = "_pictures";
/// The picture of a run that has failed. No screenshot's name starts so.
const LAST_PICTURE: &str = "_failure";

/// For starting the browser, which does not count against a run's `timeout`, and for the last picture.
pub const GRACE: Duration = Duration::from_secs(90);

/// A browser whose programs have been found.
pub struct PageLauncher {
    /// handheld itself, relying on the browser.
    tool: Tool,
    browser: Browser,
    pub name: String,
    pub default_timeout: Duration,
    /// Those that the cell's `like`s name, and that are there.
    pictures: HashSet<FilePath>,
}

fn like_path(like: &Template, cell: &Cell) -> FilePath {
    cell.folder().join(&like.fill(|_| &cell.device.value))
}

fn picture_file(name: &str) -> FilePath {
    FilePath::new(PICTURES).join(&format!("{name}.png"))
}

/// It marks the pixels in which a screenshot differs from its `like`.
fn difference_file(name: &str) -> FilePath {
    picture_file(&format!("{name}~difference"))
}

pub fn pictures(run: &Run) -> Vec<FilePath> {
    let mut files = vec![picture_file(LAST_PICTURE)];
    for step in &run.play {
        if let Move::Screenshot { name, like, .. } = &step.value {
            files.push(picture_file(name));
            files.extend(like.as_ref().map(|_| difference_file(name)));
        }
    }
    files
}

/// What no run in a browser can see.
pub fn gaps(cell: &Cell) -> Vec<Finding> {
    let mut gaps = Vec::new();
    if cell.settings.memory_limit().is_some() {
        let message = "JavaScript's own heap, and decoded images and sounds, are not counted against `memory-limit`";
        gaps.push(not_enforced(Gap::BlindSpot, Key::MemoryLimit, message));
    }
    if cell.settings.browser().is_some() {
        let message = "the syntax of code that a script builds as text, as for `eval`, is not checked";
        gaps.push(not_enforced(Gap::BlindSpot, Key::Browser, message));
    }
    if cell.settings.page_engine() == WasmEngine::Webkit {
        let message = "in WebKit, CSS media queries for `hover`, `pointer` and `resolution` answer as on a desktop";
        gaps.push(not_enforced(Gap::BlindSpot, Key::Screen, message));
    }
    gaps
}

fn find_chromium(finder: &mut Finder) -> Result<(Browser, Tool, String), Findings> {
    let program = finder.chosen("chromium", "chromium")?;
    let name = format!("chromium {}", finder.host.version(&program).unwrap_or_default());
    let mut tool = finder.host.tool(&program, &[]);
    // `chromium` is a script, which does not show what it starts.
    tool.identity = Digest::of_value(&(tool.identity, &name));
    Ok((Browser::Chromium { program }, tool, name))
}

fn find_webkit(finder: &mut Finder) -> Result<(Browser, Tool, String), Findings> {
    let driver = finder.chosen("webkit", "WebKitWebDriver");
    let display = finder.program("Xvfb");
    let (driver, display) = (driver?, display?);

    let candidates = mini_browsers(&driver);
    let Some(program) = candidates.into_iter().find(|path| finder.host.files.is_file(path)) else {
        let finding = Finding::error(Code::ToolMissing, "WebKit's MiniBrowser is not installed beside its driver");
        return Err(finder.lack("MiniBrowser", finding, Remedy::for_program("WebKitWebDriver")));
    };
    let tool = finder.host.tool(&driver, std::slice::from_ref(&program));
    // It cannot tell its version without a display.
    Ok((Browser::Webkit { driver, program, display }, tool, "webkit".into()))
}

/// The places in which distributions keep the browser that goes with a driver.
fn mini_browsers(driver: &Path) -> Vec<PathBuf> {
    let prefix = driver.ancestors().nth(2).unwrap_or(Path::new("/usr"));
    let folders = [format!("lib/{}-linux-gnu", std::env::consts::ARCH), "libexec".into()];
    let versions = ["webkit2gtk-4.1", "webkitgtk-6.0", "webkit2gtk-4.0"];
    let in_folder = |folder: &String| versions.map(|version| prefix.join(folder).join(version).join("MiniBrowser"));
    folders.iter().flat_map(in_folder).collect()
}

impl PageLauncher {
    pub fn find(engine: WasmEngine, cell: &Cell, finder: &mut Finder) -> Result<Self, Findings> {
        finder.turn_to("emscripten");
        let (browser, tool, mut name) =
            if engine == WasmEngine::Webkit { find_webkit(finder)? } else { find_chromium(finder)? };
        let mut default_timeout = TIMEOUT;
        if engine == WasmEngine::Webkit && cell.settings.lacks(Key::Jit) {
            name += " jit=#false";
            default_timeout = TIMEOUT_WITHOUT_JIT;
        }

        let mut pictures = HashSet::new();
        for step in cell.recipe.runs.iter().flat_map(|run| &run.play) {
            if let Move::Screenshot { like: Some(like), .. } = &step.value {
                pictures.insert(like_path(like, cell));
            }
        }
        pictures.retain(|path| finder.host.files.is_file(path));
        Ok(Self { tool: finder.handheld()?.relying_on(&tool), browser, name, default_timeout, pictures })
    }

    /// The command, and the files that it needs beside those that are served.
    pub fn launch(&self, content: Content, cell: &Cell, run: &Run) -> (Command, Vec<File>) {
        let mut inputs = Vec::new();
        let mut play = Vec::new();
        for step in &run.play {
            play.push(step.value.with_like(|like| {
                let path = like_path(like, cell);
                let copy = FilePath::new(&format!("_like/{}", play.len()));
                if self.pictures.contains(&path) {
                    inputs.push(File::source(&path).named(&copy));
                }
                copy
            }));
        }

        let timeout = emulator::timeout(self.default_timeout, cell, run);
        let request = Request::new(self.browser.clone(), content, play, timeout, cell, run);
        inputs.push(File::embedded(REQUEST, serde_json::to_string(&request).expect("it is plain data")));
        let mut command = Command::new(&self.tool).args(["internal", "page"]).arg(crate::engine::Arg::in_scratch(""));
        command.report = Some(FilePath::new(REPORT));
        // A page can read nothing but what the server gives it.
        command.is_observed = false;
        (command, inputs)
    }
}
