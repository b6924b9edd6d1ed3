//! Published projects go from `init` to the result of each of their tests on three devices.

use crate::project::{CHECKOUT, Project};
use crate::registry;

const DEVICES: [&str; 3] = ["iphone-6", "nexus-5", "pixel-8"];

fn initialised(fetch: &str) -> Project {
    let project = Project::sharing_cache("").with_rust();
    project.sh(&format!("rm mobile.kdl && {fetch}"));
    project.json("init", 0);
    project
}

#[track_caller]
fn assert_all_pass(project: &Project, targets: &[&str], least: usize) {
    let report = project.json(&format!("build {}", targets.join(" ")), 0);
    for cell in targets.iter().flat_map(|target| DEVICES.map(|device| report.cell(&format!("{target}/{device}")))) {
        let runs = cell.list("runs");
        assert!(runs.len() >= least && runs.iter().all(|run| run["status"] == "passed"), "{}", cell.results());
    }
}

fn from_debian(package: &str) -> Project {
    initialised(&format!("'{CHECKOUT}/integration/debian-source.sh' {package} ."))
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn cjson_passes_its_tests() {
    assert_all_pass(&from_debian("cjson"), &["cJSON"], 18);
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn libyaml_passes_its_tests() {
    assert_all_pass(&from_debian("libyaml"), &["yaml", "yaml-web"], 2);
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn semver_passes_its_tests() {
    let project = initialised(&format!("cp -r '{}'/. .", registry::download("semver", "1.0.20").display()));
    assert_all_pass(&project, &["semver-tests"], 30);
}
