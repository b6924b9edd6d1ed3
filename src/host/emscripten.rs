//! An Emscripten installation: a small driver over Python and JavaScript files, LLVM and Binaryen.

use std::path::{Path, PathBuf};

use super::Host;
use crate::engine::Tool;

/// The variables through which an installation finds its parts. `EMCC_CFLAGS` and its like stay out.
pub fn emscripten_configuration() -> impl Iterator<Item = (&'static str, String)> {
    let names = ["EM_CONFIG", "EM_CACHE", "EM_LLVM_ROOT", "EM_BINARYEN_ROOT", "EM_NODE_JS", "EMSDK_PYTHON"];
    names.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
}

impl Host<'_> {
    /// emcc with all that it drives. Its system libraries follow from that.
    pub fn emscripten(&self, emcc: &Path) -> Tool {
        let known = self.installations.borrow().get(emcc).cloned();
        let tool = known.unwrap_or_else(|| self.tool(emcc, &self.emscripten_parts(emcc)));
        self.installations.borrow_mut().entry(emcc.into()).or_insert(tool).clone()
    }

    fn emscripten_parts(&self, emcc: &Path) -> Vec<PathBuf> {
        let beside = emcc.with_file_name("em-config");
        let Some(config) = self.files.is_file(&beside).then_some(beside).or_else(|| self.which("em-config")) else {
            return Vec::new();
        };
        let names = ["EMSCRIPTEN_ROOT", "LLVM_ROOT", "BINARYEN_ROOT", "LLVM_ADD_VERSION"];
        let questions = names.map(|name| [name]);
        self.ask_ahead(
            &[(emcc, &["--version"][..])]
                .into_iter()
                .chain(questions.iter().map(|args| (&*config, &args[..])))
                .collect::<Vec<_>>(),
        );
        let [root, llvm, binaryen, suffix] =
            names.map(|name| self.ask(&config, &[name]).filter(|answer| answer != "None"));

        let suffix = suffix.map(|version| format!("-{version}")).unwrap_or_default();
        let mut parts = Vec::new();
        for name in ["clang", "wasm-ld", "llvm-ar", "llvm-nm", "llvm-objcopy"] {
            parts.extend(llvm.iter().map(|folder| Path::new(folder).join(format!("{name}{suffix}"))));
        }
        for name in ["wasm-opt", "wasm-emscripten-finalize", "wasm-metadce", "wasm2js"] {
            parts.extend(binaryen.iter().map(|folder| Path::new(folder).join("bin").join(name)));
        }
        if let Some(root) = root {
            // The answers above hold while the configuration does.
            let chosen = emscripten_configuration().filter(|(name, _)| *name == "EM_CONFIG").map(|(_, path)| path);
            let usual = [format!("{root}/.emscripten"), format!("{root}/../../.emscripten")];
            let in_home = dirs::home_dir().map(|home| home.join(".emscripten"));
            chosen.chain(usual).map(PathBuf::from).chain(in_home).for_each(|path| drop(self.files.stat(path)));
            parts.extend(self.scripts(&root, false));
            parts.extend(["src", "tools"].iter().flat_map(|folder| self.scripts(&format!("{root}/{folder}"), true)));
        }
        parts
    }

    fn scripts(&self, folder: &str, at_any_depth: bool) -> Vec<PathBuf> {
        let listing = self.files.list(folder);
        let mut names: Vec<_> = listing.iter().filter(|(name, _)| *name != "__pycache__").collect();
        names.sort();
        let below = |(name, &is_folder): (&String, &bool)| match format!("{folder}/{name}") {
            path if is_folder && at_any_depth => self.scripts(&path, true),
            path if [".py", ".js", ".mjs", ".json", "version.txt"].iter().any(|ending| name.ends_with(ending)) => {
                vec![path.into()]
            }
            _ => Vec::new(),
        };
        names.into_iter().flat_map(below).collect()
    }
}
