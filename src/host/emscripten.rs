//! An Emscripten installation: a small driver over Python and JavaScript files, LLVM and Binaryen.

use std::path::{Path, PathBuf};

use super::{Finder, Host, Remedy, conda};
use crate::engine::Tool;
use crate::model::Findings;

/// On conda-forge.
pub(super) const PACKAGE: &str = "emscripten";

/// The variables through which an installation finds its parts. `EMCC_CFLAGS` and its like stay out.
pub fn emscripten_configuration() -> impl Iterator<Item = (&'static str, String)> {
    let names = ["EM_CONFIG", "EM_CACHE", "EM_LLVM_ROOT", "EM_BINARYEN_ROOT", "EM_NODE_JS", "EMSDK_PYTHON"];
    names.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
}

/// The variable that decides which emsdk is found.
pub(super) fn configuration() -> Option<(&'static str, String)> {
    Some(("EMSDK", std::env::var("EMSDK").ok()?))
}

/// Where people, and emsdk's own image, put it.
fn usual_emsdks() -> Vec<PathBuf> {
    let named = configuration().map(|(_, root)| root.into());
    let at_home = dirs::home_dir().map(|home| home.join("emsdk"));
    [named, at_home, Some("/opt/emsdk".into()), Some("/emsdk".into())].into_iter().flatten().collect()
}

impl Finder<'_> {
    /// What goes before `emcc`, `em++` and `emar`: a folder, or nothing for those on `PATH`.
    pub fn emscripten_prefix(&mut self) -> String {
        if let Some(cc) = self.choice("cc") {
            return cc.value.strip_suffix("emcc").unwrap_or_default().into();
        }

        let (host, wanted) = (self.host, self.wanted_version());
        let mut folders: Vec<_> = usual_emsdks().iter().map(|root| root.join("upstream/emscripten")).collect();
        folders.extend(
            wanted.and_then(|version| conda::installed(host, PACKAGE, &version.value)).map(|root| root.join("bin")),
        );
        let elsewhere = folders.iter().map(|folder| format!("{}/", folder.display()));
        let mut present = None;
        for prefix in [String::new()].into_iter().chain(elsewhere) {
            let Some(emcc) = host.which(&format!("{prefix}emcc")) else { continue };
            if self.has_wanted_version(&emcc) {
                return prefix;
            }
            present.get_or_insert(prefix);
        }
        present.unwrap_or_default()
    }

    /// Finds emcc, in the version that the manifest asks for. Only conda-forge has a choice of those.
    pub fn emcc(&mut self, prefix: &str) -> Result<PathBuf, Findings> {
        let name = format!("{prefix}emcc");
        if let (Some(wanted), None) = (self.wanted_version(), self.choice("cc")) {
            let emcc = self.host.which(&name);
            if !emcc.as_ref().is_some_and(|emcc| self.has_wanted_version(emcc)) {
                let mut finding = self.wrong_version(emcc.as_deref().unwrap_or(name.as_ref()), wanted);
                finding.fix = finding.fix.map(|fix| format!("{fix}; or {}", conda::advice()));
                return Err(self.lack("emcc", finding, vec![Remedy::Conda(PACKAGE, wanted.value.clone())]));
            }
        }
        self.chosen("cc", &name)
    }
}

impl Host<'_> {
    /// emcc with all that it drives. Its system libraries follow from that.
    pub fn emscripten(&self, emcc: &Path) -> Tool {
        if let Some(known) = self.installations.borrow().get(emcc) {
            return known.clone();
        }
        let tool = self.tool(emcc, &self.emscripten_parts(emcc));
        self.installations.borrow_mut().insert(emcc.into(), tool.clone());
        tool
    }

    fn emscripten_parts(&self, emcc: &Path) -> Vec<PathBuf> {
        let beside = emcc.with_file_name("em-config");
        let config = if self.files.is_file(&beside) { Some(beside) } else { self.which("em-config") };
        let Some(config) = config else { return Vec::new() };

        let names = ["EMSCRIPTEN_ROOT", "LLVM_ROOT", "BINARYEN_ROOT", "LLVM_ADD_VERSION"];
        let mut questions: Vec<(&Path, &[&str])> = vec![(emcc, &["--version"])];
        for name in &names {
            questions.push((&config, std::slice::from_ref(name)));
        }
        self.ask_ahead(&questions);
        let [root, llvm, binaryen, suffix] =
            names.map(|name| self.ask(&config, &[name]).filter(|answer| answer != "None"));

        let suffix = suffix.map(|version| format!("-{version}")).unwrap_or_default();
        let mut parts = Vec::new();
        if let Some(folder) = llvm {
            for name in ["clang", "wasm-ld", "llvm-ar", "llvm-nm", "llvm-objcopy"] {
                parts.push(Path::new(&folder).join(format!("{name}{suffix}")));
            }
        }
        if let Some(folder) = binaryen {
            for name in ["wasm-opt", "wasm-emscripten-finalize", "wasm-metadce", "wasm2js"] {
                parts.push(Path::new(&folder).join("bin").join(name));
            }
        }
        if let Some(root) = root {
            // The answers above hold while the configuration does, so the build has to notice when that changes.
            for path in configuration_files(&root) {
                let _ = self.files.stat(path);
            }
            parts.extend(self.scripts(&root, false));
            parts.extend(self.scripts(&format!("{root}/src"), true));
            parts.extend(self.scripts(&format!("{root}/tools"), true));
        }
        parts
    }

    fn scripts(&self, folder: &str, at_any_depth: bool) -> Vec<PathBuf> {
        let listing = self.files.list(folder);
        let mut names: Vec<_> = listing.iter().filter(|(name, _)| *name != "__pycache__").collect();
        names.sort();

        let mut scripts = Vec::new();
        for (name, &is_folder) in names {
            let path = format!("{folder}/{name}");
            if is_folder && at_any_depth {
                scripts.extend(self.scripts(&path, true));
            } else if [".py", ".js", ".mjs", ".json", "version.txt"].iter().any(|ending| name.ends_with(ending)) {
                scripts.push(path.into());
            }
        }
        scripts
    }
}

/// Lists every place from which the installation at `root` may take its configuration.
fn configuration_files(root: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Ok(chosen) = std::env::var("EM_CONFIG") {
        paths.push(chosen.into());
    }
    paths.push(format!("{root}/.emscripten").into());
    paths.push(format!("{root}/../../.emscripten").into());
    if let Some(home) = dirs::home_dir() {
        paths.push(home.join(".emscripten"));
    }
    paths
}
