//! The examples do what the README and the docs say.

use crate::project::{CHECKOUT, Project, assert_has};

const README: &str = include_str!("../../README.md");

#[test]
fn the_example_passes_and_fails_as_shown() {
    let project = Project::sharing_cache(include_str!("../../mobile.kdl"));
    project.sh(&format!("mkdir integration && cp -r '{CHECKOUT}/integration/example' integration"));
    let cells = project.json("build --install-missing", 0).list("cells");
    assert!(cells.len() == 15 && cells.iter().all(|cell| cell["status"] == "passed"));

    assert_eq!(follow(README, &project), 3);
}

#[test]
fn the_page_on_memory_goes_as_shown() {
    let (crash, mended) = include_str!("../../docs/memory.md").split_once("With the leaks mended").unwrap();
    let manifest = manifest_in(crash);
    let project = Project::new(manifest);
    project.write("game.c", include_str!("../programs/arcade.c"));
    assert_eq!(follow(crash, &project), 2);
    project.manifest(&manifest.replace("until", r#"args "0" "tidy"; until"#));
    assert_eq!(follow(mended, &project), 2);
}

#[test]
fn the_page_on_aot_goes_as_shown() {
    let (crash, fitting) = include_str!("../../docs/aot.md").split_once("## Measuring").unwrap();
    let project = Project::sharing_cache(manifest_in(crash));
    assert_eq!((follow(crash, &project), follow(fitting, &project)), (1, 1));
}

#[test]
fn the_pages_with_files_of_their_own_go_as_shown() {
    let pages = [
        include_str!("../../docs/existing-builds.md"),
        include_str!("../../docs/plugins.md"),
        include_str!("../../docs/ci.md"),
    ];
    let mut shown = 0;
    for section in pages.iter().flat_map(|page| page.split("\n## ")) {
        let mut project = Project::new("").with_rust();
        project.write("src/game.c", include_str!("../programs/hoard.c"));
        for (name, text) in section.split(" title=\"").skip(1).filter_map(|block| block.split_once("\"\n")) {
            project.write(name, text.split("```").next().unwrap()).sh(&format!("chmod +x {name}"));
        }
        // Stand-ins for an NDK, and for a phone that is a folder here.
        project.script("../bin/aarch64-linux-android21-clang", r#"exec clang "$@" --target=aarch64-linux-gnu"#);
        project.script(
            "../bin/adb",
            r#"here() { printf %s "$1" | sed "s,/data/local/tmp,$(dirname "$0"),g; s,'./_program/,qemu-aarch64 -L /usr/aarch64-linux-gnu &,"; }
            if [ "$1" = push ]; then cp -r "$2" "$(here "$3")"; else sh -c "$(here "$2")"; fi"#,
        );
        let (_, path) = project.env.last_mut().unwrap();
        *path = format!("{}:{}", project.root.with_file_name("bin").display(), path.display()).into();
        shown += follow(section, &project);
    }
    assert_eq!(shown, 12);
}

fn manifest_in(page: &str) -> &str {
    page.split("```kdl").nth(1).unwrap().split("```").next().unwrap()
}

/// Runs each `$ handheld …` of a page, which must print the lines below it, and fail if they show an error or a leak.
/// Returns how many there were.
fn follow(page: &str, project: &Project) -> usize {
    let (mut lines, mut shown) = (page.lines(), 0);
    while let Some(args) = lines.find_map(|line| line.strip_prefix("$ handheld ")) {
        let expected: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty() && *line != "```").collect();
        let (stdout, _) = project
            .run(args, expected.iter().any(|line| line.starts_with("error[") || line.contains("growing")).into());
        expected.iter().for_each(|line| assert_has(&stdout, line));
        shown += 1;
    }
    shown
}
