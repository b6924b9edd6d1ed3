//! Targets for what is ready to ship: a web folder, and Android packages.

use std::path::Path;

use walkdir::WalkDir;

use super::{Draft, node};
use crate::engine::{FilePath, OUT};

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

    let [page, rest] = ["index.html", "**"].map(|name| FilePath::new(first).join(name));
    let nodes = vec![
        node("output", [&*page, &*rest]),
        "// run \"start\" { play { wait frames=60; screenshot \"start\"; }; }".into(),
    ];
    draft.add("site", r#"toolchain="external" platform="web""#, None, nodes).wants_run = false;
    draft.leave_out("the pages in", others.iter().copied(), &format!("{first} seems to be what ships"));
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
    let mut packages: Vec<_> =
        names.filter(|name| ["aar", "apk"].contains(&name.extension()) && root.join(name).is_file()).collect();
    packages.sort_by_key(|name| name.to_lowercase().contains("debug"));

    for package in packages.iter().take(MOST_PACKAGES) {
        let nodes = vec![node("output", [&**package]), node("devices", ["tag:android"])];
        draft.add(package.stem(), r#"toolchain="external" platform="android""#, None, nodes).wants_run = false;
    }
    draft.leave_out("the packages", packages.iter().skip(MOST_PACKAGES).map(|name| &**name), "give each a target");
}
