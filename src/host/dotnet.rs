//! A .NET SDK: its MSBuild, its C# compiler, and the class library and runtime that come with it.

use std::path::{Path, PathBuf};

use super::{Finder, Host, Remedy, conda};
use crate::engine::{Command, Tool};
use crate::model::{Code, Finding, Findings, Version, listing};

/// The first whose runtime can be told that it has no dynamic code.
const OLDEST: u32 = 8;
/// The one that `--install-missing` brings where the manifest names none.
const USUAL: &str = "10";
const NAME: &str = "the .NET SDK";

/// How NuGet finds its settings and packages, and reaches its feeds.
pub const NUGET_VARIABLES: &[&str] = &[
    "HOME",
    "XDG_",
    "NUGET_",
    "NuGetPackageSourceCredentials_",
    "SSL_CERT_",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTPS_PROXY",
    "NO_PROXY",
];

#[derive(Clone)]
pub struct Dotnet {
    /// The `dotnet` program, which starts the others.
    pub tool: Tool,
    /// Like `/usr/lib/dotnet/sdk/8.0.404`.
    pub sdk: PathBuf,
    pub runtime_version: Version,
    /// The class library's assemblies, as the compiler takes them.
    pub references: Vec<PathBuf>,
    /// The source generators that belong to it.
    pub generators: Vec<PathBuf>,
}

/// The variable that decides which SDK is found.
pub(super) fn configuration() -> Option<(&'static str, String)> {
    Some(("DOTNET_ROOT", std::env::var("DOTNET_ROOT").ok()?))
}

impl Dotnet {
    /// It starts no program: the SDK's folders have their versions for names.
    pub fn find(finder: &mut Finder) -> Result<Self, Findings> {
        finder.turn_to("dotnet");
        let (host, wanted) = (finder.host, finder.wanted_version());
        let version = wanted.map_or(USUAL, |version| &version.value);

        let mut programs = Vec::new();
        if finder.choice("dotnet").is_some() {
            programs.push(finder.chosen("dotnet", "dotnet")?);
        } else {
            programs.extend(host.which("dotnet"));
            programs.extend(configuration().map(|(_, root)| Path::new(&root).join("dotnet")));
            programs.extend(conda::installed(host, "dotnet-sdk", version).map(|root| root.join("lib/dotnet/dotnet")));
        }

        let mut unfit = Vec::new();
        for program in programs.iter().filter_map(|program| program.canonicalize().ok()) {
            for (number, sdk) in newest_first(host, &program.with_file_name("sdk")) {
                let name = sdk.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let is_wanted = wanted.is_none() || format!("{name}.").starts_with(&format!("{version}."));
                if is_wanted
                    && number.0[0] >= OLDEST
                    && let Some(found) = Self::at(host, &program, &sdk, number)
                {
                    finder.have(NAME, &sdk);
                    return Ok(found);
                }
                unfit.push(name);
            }
        }

        let which = wanted.map_or(format!("{OLDEST} or later"), |_| version.into());
        let mut message = format!("there is no .NET SDK {which}, with its runtime and its reference assemblies");
        if !unfit.is_empty() {
            message += &format!("; this machine has {}", listing(unfit));
        }
        let remedy = Remedy::Conda("dotnet-sdk", version.into());
        let fix = format!(
            "put an SDK's `dotnet` on PATH, from https://dotnet.microsoft.com/download; or {}",
            conda::advice()
        );
        let finding = Finding::error(Code::ToolMissing, message).fix(fix).at(wanted.map(|version| &version.place));
        Err(finder.lack(NAME, finding, vec![remedy]))
    }

    fn at(host: &Host, program: &Path, sdk: &Path, version: Version) -> Option<Self> {
        let of_this_sdk = |folder: &str| {
            newest_first(host, &program.with_file_name(folder)).into_iter().find(|(own, _)| own.0[0] == version.0[0])
        };
        let (runtime_version, runtime) = of_this_sdk("shared/Microsoft.NETCore.App")?;
        let (_, pack) = of_this_sdk("packs/Microsoft.NETCore.App.Ref")?;

        let parts = [
            sdk.join("MSBuild.dll"),
            sdk.join("Roslyn/bincore/Microsoft.CodeAnalysis.CSharp.dll"),
            runtime.join("System.Private.CoreLib.dll"),
        ];
        Some(Self {
            tool: host.tool(program, &parts),
            sdk: sdk.into(),
            runtime_version,
            references: assemblies_in(host, &pack.join(format!("ref/net{}.0", version.0[0]))),
            generators: assemblies_in(host, &pack.join("analyzers/dotnet/cs")),
        })
    }

    /// A command that sends no telemetry, and leaves no server and no socket behind.
    pub fn quiet(command: Command) -> Command {
        command
            .env("DOTNET_CLI_TELEMETRY_OPTOUT", "1")
            .env("DOTNET_NOLOGO", "1")
            .env("DOTNET_EnableDiagnostics", "0")
            .env("MSBUILDDISABLENODEREUSE", "1")
    }

    /// The same for one of the SDK's own programs, which are too short-lived to gain from the runtime's tuning.
    pub fn for_tool(command: Command) -> Command {
        Self::quiet(command)
            .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
            .env("DOTNET_TieredPGO", "0")
            .env("DOTNET_gcServer", "0")
            .env("DOTNET_GCgen0size", "4000000")
            .env("DOTNET_EnableWriteXorExecute", "0")
    }

    pub fn has_assembly(&self, name: &str) -> bool {
        self.references.iter().any(|path| path.file_stem().is_some_and(|stem| stem == name))
    }
}

fn entries(host: &Host, folder: &Path) -> Vec<PathBuf> {
    // So that the build notices when the folder changes.
    let _ = host.files.stat(folder);
    let mut paths: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|each| each.path()).collect();
    paths.sort();
    paths
}

/// The folders in one that are named like `8.0.404` or `11.0.100-rc.1`.
fn newest_first(host: &Host, folder: &Path) -> Vec<(Version, PathBuf)> {
    let numbered = |path: PathBuf| Some((Version::parse(path.file_name()?.to_str()?.split('-').next()?)?, path));
    let mut found: Vec<_> = entries(host, folder).into_iter().filter_map(numbered).collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

fn assemblies_in(host: &Host, folder: &Path) -> Vec<PathBuf> {
    entries(host, folder).into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "dll")).collect()
}
