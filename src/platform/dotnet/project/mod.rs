//! The toolchain `dotnet`: a project in the SDK's style, which MSBuild describes and Roslyn compiles.
//!
//! It is planned in stages, as each depends on what the last has found: the description, the references of finished
//! assemblies, and a trial against Mono's class library. If the trial fails, it is compiled for the SDK's own runtime.

mod description;
mod roslyn;
mod stages;

use std::path::PathBuf;

use self::roslyn::Roslyn;
use self::stages::{Halt, Stages};
use super::images::AotCompiler;
use super::references;
use crate::engine::{ActionId, File, FilePath, Graph};
use crate::host::{Dotnet, Finder};
use crate::model::{Cell, Findings, ToolchainSpec};
use crate::platform::toolchain::cargo::add_tree;
use crate::platform::toolchain::{Context, Toolchain};
use crate::platform::{Materials, Product};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "dotnet",
    builds_for: |platform| platform.name == super::SPEC.name,
    nodes: &["project", "defines", "flags", "deps"],
    tools: &["dotnet"],
    may_be_c: false,
    ..ToolchainSpec::PLAIN
};

/// The parts of Mono's class library that have the types of .NET Standard.
const MONOS_LIBRARY: [&str; 12] = [
    "mscorlib",
    "System",
    "System.Core",
    "System.Data",
    "System.IO.Compression",
    "System.IO.Compression.FileSystem",
    "System.Net.Http",
    "System.Numerics",
    "System.Runtime.Serialization",
    "System.Xml",
    "System.Xml.Linq",
    "Microsoft.CSharp",
];

struct DotnetToolchain {
    for_mono: Roslyn,
    for_sdk: Roslyn,
    aot: AotCompiler,
    root: PathBuf,
    /// All that MSBuild may read, where nothing can observe it.
    unobserved: Vec<File>,
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    // All are looked for before the first error is returned, so that all that is missing is named at once.
    let dotnet = Dotnet::find(finder);
    let shell = finder.program("sh");
    let aot = AotCompiler::find(context.cell, finder)?;
    let framework = &aot.mono.framework;
    references::require_whole_library(finder, framework)?;
    let (dotnet, host) = (dotnet?, finder.host);

    let shell = host.tool(&shell?, &[]).relying_on(&dotnet.tool);
    let of_mono = MONOS_LIBRARY.map(|name| framework.join(&format!("{name}.dll")).to_string());
    let for_mono = Roslyn {
        shell: shell.relying_on(&host.tool(&aot.mono.on_host.path, &of_mono.clone().map(PathBuf::from))),
        dotnet: dotnet.clone(),
        class_library: of_mono.into(),
        is_trial: true,
    };
    let class_library = dotnet.references.iter().map(|path| path.to_string_lossy().into()).collect();
    let for_sdk = Roslyn { shell, dotnet, class_library, is_trial: false };

    let mut unobserved = Vec::new();
    if host.files.obstacle_to_observing().is_some() {
        add_tree(host.files, &FilePath::new("."), &mut unobserved);
    }
    let unobserved = unobserved.iter().map(File::source).collect();
    Ok(Box::new(DotnetToolchain { for_mono, for_sdk, aot, root: host.project().into(), unobserved }))
}

impl Toolchain for DotnetToolchain {
    fn questions(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Vec<ActionId>, Findings> {
        match Stages::plan(self, cell, materials, deps, graph) {
            Ok(_) => Ok(Vec::new()),
            Err(Halt::Asks(questions)) => Ok(questions),
            Err(Halt::Fails(findings)) => Err(findings),
        }
    }

    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        Stages::plan(self, cell, materials, deps, graph).map_err(|halt| match halt {
            Halt::Fails(findings) => findings,
            Halt::Asks(_) => unreachable!("its questions have been answered"),
        })
    }
}
