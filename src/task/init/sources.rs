//! Targets for a folder of C, C++ or C# sources.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

use super::{Draft, node, one_build_for_each_abi};
use crate::engine::FilePath;
use crate::model::regex;

const MOST_FILES: usize = 20_000;
const MOST_PROGRAMS: usize = 4;
/// They hold what builds made, or other people's code.
const SKIPPED: [&str; 7] = ["out", "build", "target", "bin", "obj", "node_modules", "CMakeFiles"];

/// The assemblies that hold the namespaces which mscorlib does not, or holds only a part of.
const ASSEMBLIES: [(&str, &str); 5] = [
    (r"System\.Linq|HashSet<", "System.Core"),
    (
        r"System\.(Net|ComponentModel|Text\.RegularExpressions|Diagnostics|IO\.Compression)|(LinkedList|SortedDictionary|SortedSet|SortedList)<|\bUri\b",
        "System",
    ),
    (r"System\.Xml\.Linq", "System.Xml.Linq"),
    (r"System\.Xml", "System.Xml"),
    (r"System\.Numerics", "System.Numerics"),
];

pub fn files(root: &Path) -> Vec<FilePath> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !(name.starts_with('.') || entry.file_type().is_dir() && SKIPPED.contains(&&*name))
    };
    let entries = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten();
    let name = |entry: walkdir::DirEntry| Some(FilePath::new(entry.path().strip_prefix(root).ok()?.to_str()?));
    entries.filter(|entry| entry.path().is_file()).take(MOST_FILES).filter_map(name).collect()
}

pub fn read(root: &Path, path: &FilePath) -> String {
    String::from_utf8_lossy(&std::fs::read(root.join(path)).unwrap_or_default()).into_owned()
}

pub fn is_c(path: &FilePath) -> bool {
    crate::platform::toolchain::cfamily::WITH_ASSEMBLY.contains(&path.extension())
}

/// What ties sources to one platform.
pub struct Needs {
    browser: bool,
    pub system: bool,
}

impl Needs {
    pub fn of<'a>(root: &Path, sources: impl Iterator<Item = &'a FilePath>) -> Self {
        let browser = regex(r"#\s*include\s*<emscripten");
        let guard = regex("__EMSCRIPTEN__");
        let system = regex(
            r"#\s*include\s*<(pthread|thread|dlfcn|execinfo|arm_neon|sys/(socket|wait|epoll)|linux/)|\b(fork|__asm__|asm)\b",
        );

        let mut needs = Self { browser: false, system: false };
        for path in sources {
            let text = read(root, path);
            needs.browser |= browser.is_match(&text) && !guard.is_match(&text);
            needs.system |= path.extension().eq_ignore_ascii_case("s") || system.is_match(&text);
        }
        needs
    }

    /// Each with an ending for its target's name.
    pub fn platforms(&self) -> Vec<(&'static str, &'static str)> {
        if self.browser {
            vec![("emscripten", "")]
        } else if self.system {
            vec![("native", "")]
        } else {
            vec![("native", ""), ("emscripten", "-web")]
        }
    }
}

/// A pattern for each folder and extension that is taken whole, and the other files by name.
fn patterns(taken: &[&FilePath], all: &[FilePath]) -> Vec<String> {
    let group = |path: &FilePath| path.parent().join(&format!("*.{}", path.extension()));
    let has_wildcard = |path: &FilePath| path.contains(['*', '?', '[', '{']);
    let chosen: BTreeSet<_> = taken.iter().copied().collect();
    let partial: BTreeSet<_> =
        all.iter().filter(|path| !chosen.contains(path) || has_wildcard(path)).map(group).collect();

    let mut patterns = BTreeSet::new();
    for path in taken {
        let group = group(path);
        patterns.insert(if partial.contains(&group) { path.to_string() } else { group.to_string() });
    }
    patterns.into_iter().collect()
}

/// The sources of one program or library.
struct Product<'a> {
    name: String,
    kind: Option<&'static str>,
    sources: Vec<&'a FilePath>,
}

/// Makes a program of each file that has a `main`, or else one library of them all.
fn products<'a>(draft: &mut Draft, root: &Path, sources: &[&'a FilePath], main: &Regex) -> Vec<Product<'a>> {
    let (mains, shared): (Vec<_>, Vec<_>) = sources.iter().copied().partition(|path| main.is_match(&read(root, path)));
    draft.leave_out("the programs of", mains.iter().skip(MOST_PROGRAMS).map(|path| &***path), "give each a target");
    let folder = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let program = |&main: &&'a FilePath| Product {
        name: main.stem().into(),
        kind: None,
        sources: [&[main][..], &shared].concat(),
    };
    match mains.len() {
        0 if shared.is_empty() => Vec::new(),
        0 => vec![Product { name: folder, kind: Some("library"), sources: shared }],
        1 => vec![Product { name: folder, kind: None, sources: sources.to_vec() }],
        _ => mains.iter().take(MOST_PROGRAMS).map(program).collect(),
    }
}

/// Returns nothing for an empty list, because a manifest refuses a node without values.
fn list_node(name: &str, values: &[String]) -> Option<String> {
    if values.is_empty() { None } else { Some(node(name, values.iter().map(String::as_str))) }
}

fn include_folders(all: &[FilePath]) -> Vec<String> {
    let mut folders = BTreeSet::new();
    for header in all.iter().filter(|path| ["h", "hpp", "hh"].contains(&path.extension())) {
        let folder = match format!("./{header}").split_once("/include/") {
            Some((above, _)) => FilePath::new(above).join("include"),
            None => header.parent(),
        };
        folders.insert(folder.to_string());
    }
    folders.into_iter().collect()
}

/// By the ways in which other CPUs name their registers, such as `%rax`, `%o0` and `$sp`.
fn is_for_arm(assembly: &str) -> bool {
    !regex(r"%([re][a-ds][xip]|[rgoi][0-9]+)\b|\$([rafst]?[0-9]+|sp|ra),|\.intel_syntax").is_match(assembly)
}

/// Gives each architecture its assembly, and leaves out the other devices if only one has any.
fn assembly_nodes(root: &Path, assembly: &[&FilePath], all: &[FilePath]) -> Vec<String> {
    let arm64_register = regex(r"\b[xw][0-9]+\b");
    let (arm64, armv7): (Vec<_>, Vec<_>) =
        assembly.iter().copied().partition(|path| arm64_register.is_match(&read(root, path)));

    let mut nodes = Vec::new();
    for (arch, sources) in [("arm64", &arm64), ("armv7", &armv7)] {
        if let Some(sources) = list_node("sources", &patterns(sources, all)) {
            nodes.push(format!("on \"arch:{arch}\" {{ {sources}; }}"));
        }
    }
    if arm64.is_empty() != armv7.is_empty() {
        nodes.push(node("devices", [if armv7.is_empty() { "arch:arm64" } else { "arch:armv7" }]));
    }
    nodes
}

fn add_c_targets(draft: &mut Draft, root: &Path, all: &[FilePath]) {
    let (assembly, c): (Vec<_>, Vec<_>) =
        all.iter().filter(|path| is_c(path)).partition(|path| matches!(path.extension(), "s" | "S" | "sx"));
    let (for_arm, for_others): (Vec<_>, Vec<_>) = assembly.into_iter().partition(|path| is_for_arm(&read(root, path)));
    draft.leave_out("the assembly in", for_others.iter().take(MOST_PROGRAMS).map(|path| &***path), "it is not for ARM");

    let mut shared_nodes = Vec::new();
    shared_nodes.extend(list_node("includes", &include_folders(all)));
    shared_nodes.extend(assembly_nodes(root, &for_arm, all));
    shared_nodes.push(node("flags", ["-O2"]));

    // At the start of a line, its type may be a name of the project's own.
    let main = regex(r"(?m)^(\s*(int|void|auto)\s+|(\w+[ \t]+)+)?main\s*\(");
    let (tests, plain): (Vec<_>, Vec<_>) = c.into_iter().partition(|path| framework_of(&read(root, path)).is_some());
    let mut all_products = products(draft, root, &plain, &main);
    let framework = tests.first().and_then(|path| framework_of(&read(root, path)));
    if framework.is_some() {
        let shared = plain.iter().filter(|path| !main.is_match(&read(root, path)));
        all_products.push(Product {
            name: "tests".into(),
            kind: None,
            sources: tests.iter().chain(shared).copied().collect(),
        });
    }

    let last = all_products.len().saturating_sub(1);
    for (index, Product { name, kind, sources }) in all_products.into_iter().enumerate() {
        let mut nodes = Vec::new();
        nodes.extend(list_node("sources", &patterns(&sources, all)));
        nodes.extend_from_slice(&shared_nodes);
        let mut needs = Needs::of(root, sources.iter().chain(&for_arm).copied());
        if let Some(framework) = framework
            && index == last
        {
            nodes.push(node("tests", [framework]));
            if framework == "gtest" {
                nodes.push(
                    "// Each architecture needs a GoogleTest of its own: add its sources, or install its package."
                        .into(),
                );
                nodes.push(node("link-flags", ["-lgtest_main", "-lgtest", "-pthread"]));
            }
            // Wasm catches no exception unless it is told to, and the frameworks rely on that.
            needs.system = true;
        }

        for (toolchain, suffix) in needs.platforms() {
            let nodes = [nodes.clone(), one_build_for_each_abi(toolchain)].concat();
            draft.add(&format!("{name}{suffix}"), &format!("toolchain=\"{toolchain}\""), kind, nodes);
        }
    }
}

/// That of the tests in a source, if it has any.
fn framework_of(source: &str) -> Option<&'static str> {
    let header = regex(r#"#\s*include\s*[<"][\w/.]*\b(gtest|doctest|catch)\w*\.h"#).captures(source)?.get(1)?.as_str();
    ["gtest", "doctest", "catch2"].into_iter().find(|name| name.starts_with(header))
}

pub fn add_csharp_targets(draft: &mut Draft, root: &Path) {
    let all = &files(root);
    let csharp: Vec<_> = all.iter().filter(|path| path.extension() == "cs").collect();
    let main = regex(r"\bstatic\s[\w\s<>]*\bMain\s*\(");
    for Product { name, kind, sources } in products(draft, root, &csharp, &main) {
        let text: String = sources.iter().map(|path| read(root, path)).collect();
        let used = ASSEMBLIES.iter().filter(|(pattern, _)| regex(pattern).is_match(&text));
        let references: Vec<_> = used.map(|(_, name)| name.to_string()).collect();

        let mut nodes = Vec::new();
        nodes.extend(list_node("sources", &patterns(&sources, all)));
        nodes.extend(list_node("references", &references));
        draft.add(&name, r#"toolchain="mono""#, kind, nodes);
    }
}

pub fn draft(root: &Path) -> Draft {
    let all = files(root);
    let mut draft = Draft::default();
    add_c_targets(&mut draft, root, &all);
    let scripts = ["configure", "Makefile", "meson.build"].into_iter().filter(|name| root.join(name).is_file());
    let advice = "the targets compile the sources directly; to use the build, see docs/existing-builds.md";
    draft.leave_out("the build of", scripts, advice);
    draft
}
