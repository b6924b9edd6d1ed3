//! What CMake's file API says of a project that it has configured.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const API: &str = ".cmake/api/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name_on_disk: Option<String>,
    #[serde(default)]
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Artifact {
    path: PathBuf,
}

#[derive(Deserialize)]
struct ListFiles {
    inputs: Vec<ListFile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListFile {
    path: PathBuf,
    #[serde(rename = "isGenerated")]
    is_generated: bool,
    #[serde(rename = "isCMake")]
    is_cmakes: bool,
}

/// Call it before the project is configured.
pub fn ask_for_targets(build: &Path) -> Result<()> {
    let query = build.join(API).join("query");
    fs::create_dir_all(&query)?;
    for name in ["codemodel-v2", "cmakeFiles-v1"] {
        fs::write(query.join(name), "")?;
    }
    Ok(())
}

/// There are none before the project has been configured.
fn replies<T: DeserializeOwned>(build: &Path, start: &str) -> Result<Vec<T>> {
    let mut replies = Vec::new();
    for entry in fs::read_dir(build.join(API).join("reply")).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
            replies.push(serde_json::from_slice(&fs::read(entry.path())?)?);
        }
    }
    Ok(replies)
}

pub fn targets(build: &Path) -> Result<Vec<Target>> {
    replies(build, "target-")
}

/// The programs and libraries that the project can build.
pub fn artifacts(build: &Path) -> Result<Vec<PathBuf>> {
    Ok(targets(build)?
        .into_iter()
        .flat_map(|target| target.artifacts)
        .map(|artifact| build.join(artifact.path))
        .collect())
}

/// The project's own files that decide how it is configured.
pub fn list_files(build: &Path, project: &Path) -> Result<Vec<PathBuf>> {
    let all = replies::<ListFiles>(build, "cmakeFiles-")?.into_iter().flat_map(|reply| reply.inputs);
    Ok(all.filter(|file| !file.is_generated && !file.is_cmakes).map(|file| project.join(file.path)).collect())
}
