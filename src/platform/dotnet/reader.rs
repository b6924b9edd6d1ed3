//! Assemblies that were built elsewhere: alone, in a NuGet package, or in one of Unity's.

use anyhow::{Context, Result};

use crate::binary::Inspector;
use crate::binary::dotnet::{self, NeedsJit};
use crate::binary::package::{Entry, Package};
use crate::engine::FilePath;
use crate::model::{Runtime, Version, regex};
use crate::platform::shipped::{Audit, Reader};

const FAMILY: &str = "dotnet";

pub struct AssemblyFiles;

/// The assemblies that a device gets, each under the name that messages give it.
type Files = Vec<(FilePath, Vec<u8>)>;

/// Whether a package's file is one that never reaches a phone, or one that its runtime has.
fn is_left_out(path: &FilePath) -> bool {
    let of_tools = regex(r"(?i)(^|/)Editor/|^(ref|tools|analyzers|build\w*)/|~/|\.resources\.dll$");
    let of_runtime = regex(r"^(mscorlib|netstandard|System|Mono|Microsoft\.(CSharp|VisualBasic|Win32)|UnityEngine)\.");
    of_tools.is_match(path) || (of_runtime.is_match(path.file_name()) && framework_of(path).is_none())
}

/// Like `netstandard2.0`, for a file of a NuGet package.
fn framework_of(path: &FilePath) -> Option<&str> {
    Some(path.strip_prefix("lib/")?.split_once('/')?.0)
}

/// An app takes the build that ranks highest. Only NativeAOT prefers .NET itself to .NET Standard.
fn rank(framework: &str, runtime: Runtime) -> (u8, Option<Version>) {
    let framework = framework.to_lowercase();
    let version = |start| framework.strip_prefix(start).and_then(Version::parse);
    if let Some(standard) = version("netstandard") {
        (3, Some(standard))
    } else if let Some(modern) = version("netcoreapp").or(version("net"))
        && framework.contains('.')
    {
        (if runtime == Runtime::NativeAot { 4 } else { 2 }, Some(modern))
    } else {
        // `net48` is newer than `net472`.
        let digits = framework.strip_prefix("net").map(|digits| digits.chars().map(String::from).collect::<Vec<_>>());
        let version = digits.and_then(|digits| Version::parse(&digits.join(".")));
        (u8::from(version.is_some()), version)
    }
}

impl Reader for AssemblyFiles {
    fn package(&self, package: &mut Package, audit: &mut Audit) -> Result<()> {
        let is_wanted = |entry: &Entry| super::closure::is_assembly(&entry.path) && !is_left_out(&entry.path);
        let mut found = Vec::new();
        for entry in package.take(is_wanted) {
            let bytes = package.read(&entry).with_context(|| entry.path.to_string())?;
            // A package may have native libraries for Windows too.
            if dotnet::is_assembly(&bytes) {
                found.push((entry.path, bytes));
            }
        }

        let is_nuget = package.file_name.extension() == "nupkg"
            || package.entries().iter().any(|entry| entry.path.extension() == "nuspec");
        check(audit, |runtime| {
            let frameworks = found.iter().filter_map(|(path, _)| framework_of(path));
            let best = frameworks.max_by_key(|framework| rank(framework, runtime));
            let is_taken = |path: &FilePath| !is_nuget || best.is_none() || framework_of(path) == best;
            let taken = found.iter().filter(|(path, _)| is_taken(path));
            taken.map(|(path, bytes)| (FilePath::new(&package.name_of(path)), bytes.clone())).collect()
        })
    }

    fn file(&self, name: &str, _path: &FilePath, bytes: &[u8], audit: &mut Audit) -> Option<Result<()>> {
        if !dotnet::is_assembly(bytes) {
            return None;
        }
        Some(dotnet::identify(bytes).and_then(|_| check(audit, |_| vec![(FilePath::new(name), bytes.into())])))
    }
}

/// Most devices have the same rules, so each set of those is applied once.
fn check(audit: &mut Audit, files_for: impl Fn(Runtime) -> Files) -> Result<()> {
    let mut known = Vec::new();
    for (settings, outcome) in audit.each() {
        let key = (settings.runtime(), settings.aot_rules());
        if !known.iter().any(|(other, _, _)| *other == key) {
            let (names, contents): (Vec<_>, Vec<_>) = files_for(key.0).into_iter().unzip();
            let files: Vec<_> = names.iter().zip(contents).collect();
            let findings = match key.1 {
                Some(rules) => NeedsJit { rules, interprets_trees: false }.inspect(&files)?,
                None => Vec::new(),
            };
            known.push((key, names, findings));
        }

        let (_, names, findings) = known.iter().find(|(other, _, _)| *other == key).expect("it was just added");
        for name in names {
            outcome.take(name, FAMILY);
        }
        outcome.findings.extend_from_slice(findings);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_takes_the_build_for_its_runtime() {
        let best =
            |frameworks: &[&'static str], runtime| *frameworks.iter().max_by_key(|each| rank(each, runtime)).unwrap();
        let all = ["net48", "net10.0", "net8.0", "netstandard2.0", "netstandard1.3", "net8.0-windows"];
        assert_eq!(best(&all, Runtime::Il2cpp), "netstandard2.0");
        assert_eq!(best(&all, Runtime::NativeAot), "net10.0");
        assert_eq!(best(&["net472", "net48", "net20", "portable-net45+win8"], Runtime::Mono), "net48");
    }
}
