use crate::project::Project;

/// `job.sh NAME N` waits until N jobs have started. With N = 1, it fails if another runs beside it.
fn with_jobs(manifest: &str) -> Project {
    let project = Project::new(manifest);
    let meeting = project.beside("meeting").display().to_string();
    let script = format!(
        r#"mkdir -p {meeting}/$1
        if [ $2 = 1 ]; then sleep 0.05; [ $(ls {meeting} | wc -l) = 1 ] && rmdir {meeting}/$1 && touch $1; exit; fi
        for try in $(seq 3000); do [ $(ls {meeting} | wc -l) = $2 ] && exec touch $1; sleep 0.01; done
        exit 1"#
    );
    project.write("job.sh", script).write("in/a", "").write("in/b", "").write("in/c", "");
    project
}

fn three_steps(together: usize) -> Project {
    with_jobs(&format!(
        r#"step "s" each="in/*" {{ command "sh" "job.sh" "{{stem}}" "{together}"; inputs "job.sh"; output "{{stem}}"; }}"#
    ))
}

#[test]
fn as_many_actions_run_at_once_as_j_says() {
    three_steps(3).json("build -j3", 0);
    three_steps(1).json("build -j1", 0);
}

#[test]
fn under_make_it_takes_its_tokens_from_make() {
    let project = three_steps(3);
    project.write("Makefile", "all:\n\t+$(HANDHELD) build\n").sh("make -j3");

    let project = three_steps(1);
    let makefile = "all: hog build\nhog:\n\ttouch hogging; until [ -e over ]; do sleep 0.01; done\n\
        build:\n\t+until [ -e hogging ]; do sleep 0.01; done; $(HANDHELD) build; status=$$?; touch over; exit $$status\n";
    project.write("Makefile", makefile).sh("make -j2");
}

#[test]
fn a_make_inside_a_step_takes_its_tokens_from_the_build() {
    for jobs in [1, 3] {
        let project = with_jobs(r#"step "s" { command "make"; inputs "Makefile" "job.sh"; output "a"; }"#);
        project.write("Makefile", format!("all: a b c\na b c:\n\tsh job.sh $@ {jobs}\n"));
        project.json(&format!("build -j{jobs}"), 0);
    }
}

#[test]
fn the_longest_chain_starts_first() {
    let project = Project::new(
        r#"
        step "alone" { command "touch" "a"; output "a"; }
        step "slow" { command "sh" "-c" "sleep 1; touch s"; output "s"; }
        step "head" { command "touch" "h"; output "h"; }
        step "tail" { command "touch" "t"; inputs "step:head"; output "t"; }
        "#,
    );
    let first = || project.run("build -j1 --rerun", 0).1.lines().next().unwrap().to_owned();
    assert_eq!(first(), "[0/4] run step head", "with no record, every step counts the same");
    assert_eq!(first(), "[0/4] run step slow");
}
