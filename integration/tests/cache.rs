use crate::project::{Project, assert_has};

const MIB: u64 = 1 << 20;

/// Its one output takes 1 MiB.
fn bulky(name: &str, sharing: Option<&Project>) -> Project {
    let mut project =
        Project::new(&format!(r#"step "s" {{ command "sh" "-c" "yes {name} | head -c {MIB} > o"; output "o"; }}"#));
    if let Some(other) = sharing {
        project.cache.clone_from(&other.cache);
    }
    project.env.push(("HANDHELD_CACHE_SIZE", "2.5MiB".into()));
    project
}

fn ran_from_clean(project: &Project) -> u64 {
    project.run("clean", 0);
    project.json("build", 0).ran()
}

#[test]
fn past_its_cap_the_cache_evicts_what_was_used_longest_ago() {
    let first = bulky("first", None);
    let [second, third] = ["second", "third"].map(|name| bulky(name, Some(&first)));
    first.json("build", 0);
    second.json("build", 0);
    first.sh("find \"$HANDHELD_CACHE_DIR\" -type f -exec touch -d '1 hour ago' {} +");
    assert_eq!(ran_from_clean(&first), 0);
    third.json("build", 0);
    assert!(first.json("cache", 0)["cache"]["size"].as_u64().unwrap() <= 5 * MIB / 2);
    assert_eq!(second.json("build", 0).ran(), 0, "its outputs are still in place");
    assert_eq!([&first, &third, &second].map(ran_from_clean), [0, 0, 1]);
}

#[test]
fn an_output_that_was_evicted_is_made_again_when_it_is_missed() {
    let project = bulky("only", None);
    project.settle("build");
    assert_eq!(project.json("cache trim --to 0", 0)["cache"]["removed"]["files"], 1);
    project.sh("rm out/_steps/s/o");
    assert_eq!(project.json("build", 0).ran(), 1);
    assert_eq!(project.read("out/_steps/s/o").len() as u64, MIB);
}

#[test]
fn verify_removes_what_is_damaged() {
    let project = bulky("only", None);
    project.json("build", 0);
    assert_has(&project.run("cache verify", 0).0, "nothing was damaged");
    let results = project.json("cache", 0)["cache"]["results"].clone();
    project.sh("for file in \"$HANDHELD_CACHE_DIR\"/*/[fr]*/*/*; do printf '?' | dd of=\"$file\" bs=1 seek=20 conv=notrunc; done");
    let cache = &project.json("cache verify", 0)["cache"];
    assert_eq!(
        [&cache["removed"]["files"], &cache["removed"]["results"], &cache["size"]],
        [&1.into(), &results, &0.into()]
    );
}

#[test]
fn deleting_the_cache_makes_the_next_build_a_clean_one() {
    let mut project = bulky("only", None);
    project.settle("build");
    std::fs::remove_dir_all(&project.cache).unwrap();
    assert_eq!(project.json("build", 0).ran(), 1);
    project.env.push(("HANDHELD_CACHE_SIZE", "lots".into()));
    assert_has(&project.run("cache", 2).0, "HANDHELD_CACHE_SIZE");
}

#[test]
fn checkouts_that_build_at_once_share_one_cache() {
    let manifest = r#"
        step "one" each="in/*" { command "cp" "{input}" "{output}"; output "{stem}"; }
        step "two" each="step:one" { command "cp" "{input}" "{output}"; output "{stem}"; }"#;
    let mut projects = [(); 4].map(|()| Project::new(manifest));
    let cache = projects[0].cache.clone();
    for project in &mut projects {
        project.cache.clone_from(&cache);
        (0..60).for_each(|index| _ = project.write(&format!("in/{index}"), index.to_string()));
    }
    std::thread::scope(|threads| projects.iter().for_each(|project| _ = threads.spawn(|| project.json("build", 0))));
    for project in &projects {
        assert_eq!(project.tree("out/_steps/two"), project.tree("in"));
    }
    assert_has(&projects[0].run("cache verify", 0).0, "nothing was damaged");
}
