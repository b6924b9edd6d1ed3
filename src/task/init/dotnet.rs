//! Targets for C# projects in the SDK's style, from a solution or wherever they lie.

use std::path::Path;

use super::{Draft, node, sources};
use crate::engine::{FilePath, Files};
use crate::manifest::{looks_like_program, msbuild_text};
use crate::model::regex;

const MOST_TARGETS: usize = 6;

struct Project {
    path: FilePath,
    text: String,
}

impl Project {
    fn has(&self, pattern: &str) -> bool {
        regex(pattern).is_match(&self.text)
    }

    fn is_of_sdk(&self) -> bool {
        self.has(r"\bSdk\s*=|<Sdk\b")
    }

    fn is_of_tests(&self) -> bool {
        self.has(
            r#"(?i)<IsTestProject>\s*true|"(Microsoft\.NET\.Test\.Sdk|xunit|NUnit|MSTest|TUnit|BenchmarkDotNet)\b"#,
        )
    }

    /// Such as an app for `net8.0-ios`, or a web server.
    fn needs_platform(&self) -> bool {
        let lists = regex(r"<TargetFrameworks?\b[^>]*>([^<]*)");
        let lists: Vec<_> = lists.captures_iter(&self.text).map(|found| found[1].to_owned()).collect();
        let mut frameworks =
            lists.iter().flat_map(|list| list.split(';')).filter(|each| each.trim().starts_with("net")).peekable();
        let has_only_platforms = frameworks.peek().is_some() && frameworks.all(|framework| framework.contains('-'));
        has_only_platforms || self.has(r"Microsoft\.NET\.Sdk\.(Web|Blazor|Razor)|<UseMaui>\s*true")
    }

    fn refers_to(&self, other: &Self) -> bool {
        projects_named(&self.text, &self.path).contains(&other.path)
    }
}

/// Solutions of both forms, and projects, name a project in quotes and from their own folder.
fn projects_named(text: &str, file: &FilePath) -> Vec<FilePath> {
    let pattern = regex(r#""([^"\n]+\.csproj)""#);
    pattern.captures_iter(text).map(|found| file.parent().join(&found[1].replace('\\', "/"))).collect()
}

/// Returns whether there is any such project, even one that gets no target.
pub fn add(draft: &mut Draft, root: &Path, files: &Files) -> bool {
    let all = sources::files(root);
    let solutions = all.iter().filter(|path| ["sln", "slnx"].contains(&path.extension()) && !path.contains('/'));
    let listed: Vec<_> = solutions.flat_map(|path| projects_named(&msbuild_text(path, files), path)).collect();

    let read = |path: &FilePath| Project { path: path.clone(), text: msbuild_text(path, files) };
    let mut projects: Vec<_> = all.iter().filter(|path| path.extension() == "csproj").map(read).collect();
    if !projects.iter().any(Project::is_of_sdk) {
        return false;
    }

    let mut leave_out = |what: &str, advice: &str, is_meant: &dyn Fn(&Project) -> bool| {
        let meant: Vec<_> = projects.extract_if(.., |project| is_meant(project)).collect();
        draft.leave_out(what, meant.iter().map(|project| &*project.path), advice);
    };
    leave_out("the projects", "no solution here lists them", &|project| {
        !listed.is_empty() && !listed.contains(&project.path)
    });
    leave_out("the projects", "they are not in the SDK's style", &|project| !project.is_of_sdk());
    leave_out("the tests and benchmarks of", "call the same code from a `driver`", &Project::is_of_tests);
    leave_out("the apps", "they need a platform's own APIs, so only their libraries can run", &Project::needs_platform);

    // A library that another project uses is built with that.
    let is_program = |project: &Project| looks_like_program(&project.path, files);
    let is_used = |project: &Project| projects.iter().any(|other| other.refers_to(project));
    let mut chosen: Vec<_> = projects.iter().filter(|project| is_program(project) || !is_used(project)).collect();
    chosen.sort_by_key(|project| !is_program(project));

    for project in chosen.iter().take(MOST_TARGETS) {
        let mut nodes = vec![node("project", [&*project.path])];
        if project.has(r"(?i)<PublishAot>\s*true") {
            nodes.push(node("runtime", ["nativeaot"]));
        }
        if !is_program(project) {
            nodes.push("// A library is only inspected, until a program of yours calls it:".into());
            nodes.push(r#"// run "api" { driver "Driver.cs"; }"#.into());
        }
        draft.add(project.path.stem(), r#"toolchain="dotnet""#, None, nodes).wants_run = is_program(project);
    }
    draft.leave_out(
        "the projects",
        chosen.iter().skip(MOST_TARGETS).map(|project| &*project.path),
        "give each a target",
    );
    true
}
