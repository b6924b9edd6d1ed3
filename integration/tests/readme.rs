//! The example in the checkout does what the README says.

use crate::project::{CHECKOUT, Project, assert_has};

const README: &str = include_str!("../../README.md");

#[test]
fn the_example_passes_and_fails_as_shown() {
    let project = Project::sharing_cache(include_str!("../../mobile.kdl"));
    project.sh(&format!("mkdir integration && cp -r '{CHECKOUT}/integration/example' integration"));
    let cells = project.json("build --install-missing", 0).list("cells");
    assert!(cells.len() == 15 && cells.iter().all(|cell| cell["status"] == "passed"));

    let mut lines = README.lines();
    let mut shown = 0;
    while let Some(args) = lines.find_map(|line| line.strip_prefix("$ handheld ").filter(|args| args.contains("--set")))
    {
        let (stdout, _) = project.run(args, 1);
        let expected = lines.by_ref().take_while(|line| !line.is_empty() && *line != "```");
        expected.for_each(|line| assert_has(&stdout, line));
        shown += 1;
    }
    assert_eq!(shown, 3);
}
