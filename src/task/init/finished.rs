//! Targets for what is ready to ship: a web folder, and Android's packages and libraries.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::WalkDir;

use super::{Draft, node, sources};
use crate::engine::{FilePath, OUT};
use crate::model::regex;

/// In the order in which they are likely to hold what ships. The last has the sources too, where there are any.
const WEB_FOLDERS: [&str; 6] = ["dist", "build", "www", "public", "site", "."];
const MOST_PACKAGES: usize = 3;
/// Gradle writes to `app/build/outputs/apk/release`.
const DEEPEST: usize = 7;

pub fn add(draft: &mut Draft, root: &Path) {
    add_web_folder(draft, root);
    add_packages(draft, root);
}

fn add_web_folder(draft: &mut Draft, root: &Path) {
    let mut folders: Vec<_> =
        WEB_FOLDERS.into_iter().filter(|folder| root.join(folder).join("index.html").is_file()).collect();
    // Beside other projects, a page at the top is most often a manual.
    folders.retain(|&folder| folder != "." || draft.targets.is_empty());
    let Some((first, others)) = folders.split_first() else { return };

    let mut outputs = vec![FilePath::new(first).join("index.html").to_string()];
    outputs.extend(if *first == "." { top_patterns(root) } else { [format!("{first}/**")].into() });
    let nodes = vec![
        node("output", outputs.iter().map(String::as_str)),
        "// run \"start\" { play { wait frames=60; screenshot \"start\"; }; }".into(),
    ];
    draft.add("site", r#"toolchain="external" platform="web""#, None, nodes).wants_run = false;
    draft.leave_out("the pages in", others.iter().copied(), &format!("{first} seems to be what ships"));
}

/// In the project's own folder, `**` would go on to match the manifest, the reports and the expected pictures.
fn top_patterns(root: &Path) -> BTreeSet<String> {
    let mut patterns = BTreeSet::new();
    for path in sources::files(root).iter().filter(|path| &***path != "index.html" && path.extension() != "kdl") {
        let pattern = match path.split_once('/') {
            Some((folder, _)) => format!("{}/**", globset::escape(folder)),
            None if ["", "html", "json", "xml"].contains(&path.extension()) => path.to_string(),
            None => format!("*.{}", path.extension()),
        };
        patterns.insert(pattern);
    }
    patterns
}

fn add_packages(draft: &mut Draft, root: &Path) {
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !["node_modules", "intermediates", "target", OUT].contains(&&*name)
    };
    let entries =
        WalkDir::new(root).min_depth(1).max_depth(DEEPEST).sort_by_file_name().into_iter().filter_entry(is_searched);
    let names =
        entries.flatten().filter_map(|entry| Some(FilePath::new(entry.path().strip_prefix(root).ok()?.to_str()?)));
    let files: Vec<_> = names.filter(|name| root.join(name).is_file()).collect();
    let is_package = |name: &&FilePath| {
        ["aar", "apk"].contains(&name.extension()) || (name.extension() == "whl" && name.contains("-android_"))
    };
    let mut packages: Vec<_> = files.iter().filter(is_package).cloned().collect();
    packages.sort_by_key(|name| name.to_lowercase().contains("debug"));

    for package in packages.iter().take(MOST_PACKAGES) {
        add_android_target(draft, package.stem(), package);
    }
    draft.leave_out("the packages", packages.iter().skip(MOST_PACKAGES).map(|name| &**name), "give each a target");

    // Beside a package, loose libraries are most often what it was made of.
    if packages.is_empty() {
        let by_abi = regex(r"^(.*/)?(arm64-v8a|armeabi-v7a)/[^/]+\.so$");
        let parents = files.iter().filter(|name| by_abi.is_match(name)).map(|name| name.parent().parent());
        let folders = Vec::from_iter(BTreeSet::from_iter(parents));
        for folder in folders.iter().take(MOST_PACKAGES) {
            add_android_target(draft, folder.file_name(), &folder.join("*/*.so"));
        }
        draft.leave_out(
            "the libraries in",
            folders.iter().skip(MOST_PACKAGES).map(|name| &**name),
            "give each a target",
        );
    }
}

fn add_android_target(draft: &mut Draft, name: &str, output: &str) {
    let nodes = vec![node("output", [output]), node("devices", ["tag:android"])];
    draft.add(name, r#"toolchain="external" platform="android""#, None, nodes).wants_run = false;
}
