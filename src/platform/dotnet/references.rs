//! What a target's `references` and finished assemblies come to, or all that is missing for them.

use super::CORE_LIBRARY;
use super::closure::{Closure, Search, Wanted, is_assembly};
use crate::engine::FilePath;
use crate::host::{Finder, Remedy};
use crate::model::{Cell, Code, Finding, Findings, Reference, listing, nearest};

/// Debian's mono-mcs brings only the few assemblies that the compiler needs.
const WHOLE_LIBRARY: &str = "mono-facades";

fn has_whole_library(finder: &Finder, framework: &FilePath) -> bool {
    let files = finder.host.files;
    // So that the build notices when an assembly is added.
    let _ = (files.stat(framework), files.stat(framework.join("Facades")));
    files.is_file(framework.join("Facades/netstandard.dll"))
}

pub fn require_whole_library(finder: &mut Finder, framework: &FilePath) -> Result<(), Findings> {
    if has_whole_library(finder, framework) {
        return Ok(());
    }
    Err(lack_library(finder, Finding::error(Code::ToolMissing, "only a part of Mono's class library is installed")))
}

fn lack_library(finder: &mut Finder, finding: Finding) -> Findings {
    finder.lack("Mono's class library", finding, Remedy::for_program(WHOLE_LIBRARY))
}

pub fn resolve(cell: &Cell, finder: &mut Finder, framework: &FilePath) -> Result<Closure, Findings> {
    let files = finder.host.files;
    let is_whole = has_whole_library(finder, framework);
    let mut search = Search::new(files.root(), Some(framework));
    search.want(CORE_LIBRARY, &cell.target.place);

    let mut add_file = |path: &FilePath, place| {
        let _ = (files.stat(path), files.stat(path.parent()));
        search.add_file(path, place)
    };
    let mut names = Vec::new();
    for reference in &cell.recipe.references {
        match &reference.value {
            Reference::File(path) => add_file(path, &reference.place)?,
            Reference::Framework(name) => names.push((name, &reference.place)),
        }
    }
    if cell.recipe.is_prebuilt() {
        for output in cell.recipe.outputs.iter().filter(|output| is_assembly(&output.value)) {
            add_file(&cell.folder().join(&output.value), &output.place)?;
        }
    }
    for (name, place) in names {
        search.want(name, place);
    }

    let closure = search.finish()?;
    let Some(first) = closure.missing.first() else { return Ok(closure) };
    let finding = Finding::error(Code::ToolMissing, missing_assemblies(&closure.missing)).at(&first.place);
    let is_of_library = |wanted: &Wanted| wanted.name == "netstandard" || wanted.name.starts_with("System");
    if !is_whole && closure.missing.iter().any(is_of_library) && misspelt(first, framework).is_none() {
        return Err(lack_library(finder, finding));
    }

    let which = if closure.missing.len() == 1 { "its file" } else { "their files" };
    let mut fix = format!("add {which} to `references`");
    if let Some(name) = misspelt(first, framework) {
        fix = format!("did you mean `{name}`? If not, {fix}");
    }
    Err(finding.fix(fix).into())
}

pub fn missing_assemblies(missing: &[Wanted]) -> String {
    let describe = |wanted: &Wanted| match &wanted.by {
        Some(user) => format!("`{}` (which {} refers to)", wanted.name, user.name),
        None => format!("`{}`", wanted.name),
    };
    let start = if missing.len() == 1 { "there is no assembly" } else { "there are no assemblies" };
    format!("{start} {}", listing(missing.iter().map(describe)))
}

/// Only a name that the user wrote can be misspelt.
fn misspelt(wanted: &Wanted, framework: &FilePath) -> Option<String> {
    if wanted.by.is_some() {
        return None;
    }
    let entries = std::fs::read_dir(framework).into_iter().flatten().flatten();
    let installed: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    nearest(&wanted.name, installed.iter().filter_map(|name| name.strip_suffix(".dll"))).map(String::from)
}

/// A sentence for each finished assembly that uses what Mono's class library lacks.
pub fn lacking_members(closure: &Closure) -> Vec<String> {
    const MOST_NAMED: usize = 8;
    let mut sentences = Vec::new();
    for (user, members) in &closure.lacking {
        let mut names: Vec<_> = members.iter().take(MOST_NAMED).map(|member| format!("`{member}`")).collect();
        if members.len() > MOST_NAMED {
            names.push(format!("{} more", members.len() - MOST_NAMED));
        }
        sentences.push(format!("{user} uses {}, which Mono's class library lacks", listing(names)));
    }
    sentences
}
