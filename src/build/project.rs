//! Where a project's manifest, outputs, cache and tools are.

use std::path::{Path, PathBuf};

use crate::engine::{FilePath, Files, Locations, OUT, without_links};
use crate::manifest::Manifest;
use crate::model::{Code, Finding, Findings, units};
use crate::platform::toolchain;

const MANIFEST: &str = "mobile.kdl";
const CACHE_CAP: u64 = 10 * units::GIB;

pub struct Project {
    pub locations: Locations,
    /// Where handheld unpacks tools itself.
    pub tools: PathBuf,
    /// Nothing, outside a project.
    file: Option<FilePath>,
}

impl Project {
    /// Without a `file`, looks in the current folder and those above it.
    pub fn locate(file: Option<&Path>) -> Result<Self, Findings> {
        let here =
            std::env::current_dir().map_err(|error| refuse(format!("cannot use the current folder: {error}")))?;
        let path = match file {
            Some(file) if file.is_dir() => Some(here.join(file).join(MANIFEST)),
            Some(file) => Some(here.join(file)),
            None => here.ancestors().map(|folder| folder.join(MANIFEST)).find(|path| path.exists()),
        };
        let root = match path.as_ref().and_then(|path| path.parent()) {
            Some(folder) => {
                folder.canonicalize().map_err(|error| refuse(format!("cannot use {}: {error}", folder.display())))?
            }
            None => here,
        };

        let cache_cap = cache_cap()?;
        Ok(Self {
            locations: Locations {
                root,
                out: FilePath::new(OUT),
                cache: user_folder("HANDHELD_CACHE_DIR", dirs::cache_dir())?,
                cache_cap,
            },
            tools: user_folder("HANDHELD_TOOLS_DIR", dirs::data_dir())?,
            file: path.and_then(|path| Some(FilePath::new(&path.file_name()?.to_string_lossy()))),
        })
    }

    /// `folder` starts from the current one, and need not exist.
    pub fn publishing_to(mut self, folder: &Path) -> Result<Self, Findings> {
        let refuse = |why: &str| refuse(format!("`--out-dir {}` {why}", folder.display()));
        let whole = std::path::absolute(folder).map_err(|error| refuse(&format!("cannot be used: {error}")))?;
        let real = without_links(&whole);
        let real = FilePath::new(real.to_str().ok_or_else(|| refuse("is not UTF-8"))?);
        if self.locations.root.starts_with(&real) {
            return Err(refuse("holds the project itself, and builds remove files there"));
        }

        self.locations.out = match Path::new(&*real).strip_prefix(&self.locations.root) {
            Ok(inside) => FilePath::new(&inside.to_string_lossy()),
            Err(_) => real,
        };
        Ok(self)
    }

    pub fn files(&self) -> Result<Files, Findings> {
        self.locations.files().map_err(super::fault)
    }

    pub fn has_manifest(&self) -> bool {
        self.file.is_some()
    }

    pub fn manifest_file(&self) -> Result<&FilePath, Findings> {
        self.file.as_ref().ok_or_else(|| {
            let message = format!("there is no {MANIFEST} in this folder or any above it");
            Finding::error(Code::Manifest, message).fix("write one, or name it with `-f FILE` or `-C DIR`").into()
        })
    }

    /// Outside a project there are still the built-in devices.
    pub fn manifest_if_any(&self) -> Result<Manifest, Findings> {
        if self.has_manifest() { self.manifest(&self.files()?) } else { Ok(Manifest::default()) }
    }

    pub fn manifest(&self, files: &Files) -> Result<Manifest, Findings> {
        Manifest::load(files, self.manifest_file()?, &toolchain::all())
    }
}

fn refuse(message: String) -> Findings {
    Finding::error(Code::BadInput, message).into()
}

/// The folder that `variable` names, or else handheld's own in `base`.
fn user_folder(variable: &str, base: Option<PathBuf>) -> Result<PathBuf, Findings> {
    let path = match std::env::var_os(variable) {
        Some(chosen) if !chosen.is_empty() => Some(PathBuf::from(chosen)),
        _ => base.map(|base| base.join("handheld")),
    };
    let absolute = path.and_then(|path| std::path::absolute(path).ok());
    let absolute = absolute.ok_or_else(|| refuse(format!("there is no home folder; set {variable}")))?;
    // Tools are told these paths, and many take only text.
    if absolute.to_str().is_none() {
        let message = format!("the path {} is not UTF-8", absolute.display());
        return Err(Finding::error(Code::BadInput, message).fix(format!("set {variable} to one that is")).into());
    }
    Ok(absolute)
}

fn cache_cap() -> Result<u64, Findings> {
    let text = std::env::var("HANDHELD_CACHE_SIZE").unwrap_or_default();
    if text.is_empty() {
        return Ok(CACHE_CAP);
    }
    units::parse_size_or_zero(&text).map_err(|problem| {
        let message = format!("HANDHELD_CACHE_SIZE: {}", problem.message());
        Finding::error(Code::BadInput, message).fix(problem.advice()).into()
    })
}
