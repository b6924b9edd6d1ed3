//! The examples do what the README and the docs say.

use crate::project::{CHECKOUT, Project, assert_has};

const README: &str = include_str!("../../README.md");

#[test]
fn the_example_passes_and_fails_as_shown() {
    let project = Project::sharing_cache(include_str!("../../mobile.kdl"));
    project.sh(&format!("mkdir integration && cp -r '{CHECKOUT}/integration/example' integration"));
    let cells = project.json("build --install-missing", 0).list("cells");
    assert!(cells.len() == 15 && cells.iter().all(|cell| cell["status"] == "passed"));

    assert_eq!(follow(README, &project, 1), 3);
}

#[test]
fn the_page_on_memory_goes_as_shown() {
    let (crash, mended) = include_str!("../../docs/memory.md").split_once("With the leaks mended").unwrap();
    let manifest = manifest_in(crash);
    let project = Project::new(manifest);
    project.write("game.c", include_str!("../programs/arcade.c"));
    assert_eq!(follow(crash, &project, 1), 2);
    project.manifest(&manifest.replace("until", r#"args "0" "tidy"; until"#));
    assert_eq!(follow(mended, &project, 0), 2);
}

#[test]
fn the_page_on_aot_goes_as_shown() {
    let (crash, fitting) = include_str!("../../docs/aot.md").split_once("## Measuring").unwrap();
    let project = Project::sharing_cache(manifest_in(crash));
    assert_eq!((follow(crash, &project, 1), follow(fitting, &project, 0)), (1, 1));
}

fn manifest_in(page: &str) -> &str {
    page.split("```kdl").nth(1).unwrap().split("```").next().unwrap()
}

/// Runs each `$ handheld …` of a page, which must print the lines below it. Returns how many there were.
fn follow(page: &str, project: &Project, exit: i32) -> usize {
    let (mut lines, mut shown) = (page.lines(), 0);
    while let Some(args) = lines.find_map(|line| line.strip_prefix("$ handheld ")) {
        let (stdout, _) = project.run(args, exit);
        let expected = lines.by_ref().take_while(|line| !line.is_empty() && *line != "```");
        expected.for_each(|line| assert_has(&stdout, line));
        shown += 1;
    }
    shown
}
