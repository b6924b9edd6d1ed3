//! Asks MSBuild what a project and those that it refers to are made of. describe.targets writes the answer.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use crate::engine::{Action, ActionId, Arg, Artifact, Caching, Command, Digest, Dir, File, FilePath, Gather, Graph};
use crate::host::{Dotnet, NUGET_VARIABLES};
use crate::model::{CsharpProject, Named, Runtime};

const FOLDER: &str = "_msbuild";

/// Each with the property that makes MSBuild read it.
const HOOKS: [(&str, &str, &str); 4] = [
    ("CustomAfterDirectoryBuildProps", "folders.props", include_str!("folders.props")),
    ("CustomBeforeMicrosoftCommonTargets", "frameworks.targets", include_str!("frameworks.targets")),
    ("CustomBeforeMicrosoftCommonCrossTargetingTargets", "frameworks.targets", include_str!("frameworks.targets")),
    ("CustomAfterMicrosoftCSharpTargets", "describe.targets", include_str!("describe.targets")),
];

/// These would compile, or fetch what only a build for a desktop needs. So a project with no packages needs no feed.
const TURNED_OFF: [&str; 19] = [
    "BuildProjectReferences",
    "UseAppHost",
    "SelfContained",
    "PublishAot",
    "PublishTrimmed",
    "PublishSingleFile",
    "PublishReadyToRun",
    "IsAotCompatible",
    "IsTrimmable",
    "EnableAotAnalyzer",
    "EnableTrimAnalyzer",
    "EnableSingleFileAnalyzer",
    "NuGetAudit",
    "AutomaticallyUseReferenceAssemblyPackages",
    "EnableSourceControlManagerQueries",
    "EnableTargetingPackDownload",
    "EnableRuntimePackDownload",
    "RestoreLockedMode",
    "TreatWarningsAsErrors",
];

#[derive(Clone, Copy, PartialEq, Debug, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Source,
    /// A finished assembly.
    Reference,
    /// What the compiler gets of a package, which may have no code.
    Contract,
    Generator,
    /// A file that generators read.
    Additional,
    /// The project's properties, for generators.
    Options,
    /// That of its strong name.
    Key,
    Resource,
    /// A file that is copied beside the program.
    Content,
}

impl Named for Role {
    const WHAT: &str = "role";
}

pub struct Item {
    pub role: Role,
    pub file: File,
    /// That of a resource, or where content goes.
    pub name: String,
}

#[derive(Default)]
pub struct Project {
    id: String,
    pub path: String,
    properties: HashMap<String, String>,
    /// The indices of the projects that it is compiled against, and of those that generate its code.
    pub libraries: Vec<usize>,
    pub generators: Vec<usize>,
    pub items: Vec<Item>,
}

impl Project {
    pub fn property(&self, name: &str) -> &str {
        self.properties.get(name).map_or("", |value| value.trim())
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.property(name).eq_ignore_ascii_case("true")
    }

    pub fn name(&self) -> &str {
        self.property("AssemblyName")
    }

    pub fn is_program(&self) -> bool {
        self.property("OutputType").to_lowercase().ends_with("exe")
    }

    pub fn files(&self, role: Role) -> impl Iterator<Item = &File> {
        self.items.iter().filter(move |item| item.role == role).map(|item| &item.file)
    }
}

/// In the order in which they are tried. NativeAOT takes only .NET itself, and the others take .NET Standard.
fn preferred_frameworks(runtime: Runtime, dotnet: &Dotnet) -> String {
    let modern = (5..=dotnet.runtime_version.0[0]).rev().map(|major| format!("net{major}.0"));
    let (modern, standard) = (modern.collect::<Vec<_>>().join(" "), "netstandard2.1 netstandard2.0");
    if runtime == Runtime::NativeAot { format!("{modern} {standard}") } else { format!("{standard} {modern}") }
}

/// `inputs` are the files that it may read, where it cannot be observed.
pub fn ask(
    dotnet: &Dotnet,
    project: &CsharpProject,
    runtime: Runtime,
    root: &Path,
    inputs: &[File],
    graph: &mut Graph,
) -> ActionId {
    let preferred = project.framework.clone().unwrap_or_else(|| preferred_frameworks(runtime, dotnet));
    let mut command = Dotnet::for_tool(Command::new(&dotnet.tool))
        .args([
            "exec".into(),
            dotnet.sdk.join("MSBuild.dll").to_string_lossy(),
            project.path.value.as_argument().into(),
        ])
        .args(["-nologo", "-verbosity:quiet", "-maxCpuCount:1", "-nodeReuse:false", "-noAutoResponse"])
        .args(["-consoleLoggerParameters:ErrorsOnly", "-restore", "-target:HandheldStart"])
        .args(TURNED_OFF.map(|name| format!("-p:{name}=false")))
        .args(["-p:DisableImplicitFrameworkReferences=true", "-p:RuntimeIdentifier=", "-p:RuntimeIdentifiers="])
        .arg(format!("-p:Configuration={}", project.configuration))
        .arg(format!("-p:HandheldPreferred={preferred}"))
        .arg(format!("-p:HandheldInsists={}", project.framework.is_some()))
        .env("MSBuildEnableWorkloadResolver", "false")
        .inheriting(NUGET_VARIABLES);

    let mut inputs = inputs.to_vec();
    for (property, name, text) in HOOKS {
        // As variables, since MSBuild splits the value of an option at commas.
        command = command.env(property, Arg::in_scratch(&format!("{FOLDER}/{name}")));
        let hook = File::embedded(&format!("{FOLDER}/{name}"), text);
        if inputs.last().is_none_or(|last| last.name != hook.name) {
            inputs.push(hook);
        }
    }

    let kept = FilePath::new(FOLDER).join("kept");
    let command = Command { dir: Dir::Project, report: Some(kept.join("description")), ..command };
    let action = Action {
        estimate: Duration::from_secs(3),
        // The answer has whole paths.
        caching: Caching::Local { scope: Digest::of_value(root) },
        ..Action::new(format!("ask MSBuild about {}", project.path.value), inputs, &[], command.into())
    };
    let (_, folder) = Gather::matching(kept, vec!["**".into()]).add(action, graph);
    folder.producer().expect("the action gathers it")
}

/// The projects, each after those that it refers to. The last is the one that was asked about.
pub fn read(answer: &[u8], action: ActionId, root: &Path, dotnet: &Dotnet) -> Option<Vec<Project>> {
    let mut projects: Vec<Project> = Vec::new();
    for line in std::str::from_utf8(answer).ok()?.lines() {
        let fields: Vec<_> = line.split('\t').collect();
        if let ["project", id, path] = fields[..] {
            projects.push(Project { id: id.into(), path: path.into(), ..Project::default() });
            continue;
        }

        let (project, earlier) = projects.split_last_mut()?;
        match fields[..] {
            ["refers", id, kind] => {
                let list = if kind.eq_ignore_ascii_case("Analyzer") {
                    &mut project.generators
                } else {
                    &mut project.libraries
                };
                list.push(earlier.iter().position(|other| other.id == id)?);
            }
            // The SDK's own analysers only warn.
            ["file", "generator", path, _] if Path::new(path).starts_with(&dotnet.sdk) => {}
            ["file", role, path, name] => {
                let path = Path::new(path).strip_prefix(root).map_or(path.into(), |inside| inside.to_string_lossy());
                let mut file = File::source(&FilePath::new(&path));
                if file.name.is_absolute() {
                    file = file.named(&format!("_outside{path}"));
                }
                project.items.push(Item { role: Role::parse(role).ok()?, file, name: name.into() });
            }
            ["kept", role, path, name] => {
                let path = FilePath::new(path);
                let file = File { name: FilePath::new(FOLDER).join(&path), artifact: Artifact::Member(action, path) };
                project.items.push(Item { role: Role::parse(role).ok()?, file, name: name.into() });
            }
            [name, value] => {
                project.properties.insert(name.into(), value.into());
            }
            _ => return None,
        }
    }
    if projects.is_empty() { None } else { Some(projects) }
}
