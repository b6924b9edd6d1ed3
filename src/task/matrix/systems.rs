//! Jobs as each CI system takes them, and its workflow.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Job;
use crate::model::{Code, Finding, Findings, Named};

const LONGEST_AZURE_NAME: usize = 100;

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum System {
    #[strum(serialize = "github")]
    GitHub,
    #[strum(serialize = "gitlab")]
    GitLab,
    Azure,
    Buildkite,
}

impl Named for System {
    const WHAT: &str = "CI system";
}

impl System {
    /// The files that `init --ci` writes, each with its text.
    pub fn workflow(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::GitHub => &[(".github/workflows/handheld.yml", include_str!("../../../integration/ci/github.yml"))],
            Self::GitLab => &[(".gitlab-ci.yml", include_str!("../../../integration/ci/gitlab.yml"))],
            Self::Azure => &[("azure-pipelines.yml", include_str!("../../../integration/ci/azure.yml"))],
            Self::Buildkite => &[
                (".buildkite/pipeline.yml", include_str!("../../../integration/ci/buildkite.yml")),
                (".buildkite/hooks/pre-command", include_str!("../../../integration/ci/buildkite-hook.sh")),
            ],
        }
    }

    /// How many jobs it takes, and how many bytes of text.
    fn limits(self) -> (usize, usize) {
        match self {
            // An output's megabyte is counted in UTF-16.
            Self::GitHub => (256, 500_000),
            Self::GitLab => (500, 5_000_000),
            Self::Azure => (256, usize::MAX),
            Self::Buildkite => (500, usize::MAX),
        }
    }
}

fn entry(job: &Job) -> Value {
    json!({ "name": job.name, "args": job.args, "cache-key": job.cache_key })
}

pub fn json(jobs: &[Job]) -> Value {
    json!({ "jobs": jobs.iter().map(entry).collect::<Value>() })
}

pub fn render(system: System, jobs: &[Job]) -> Result<String, Findings> {
    let text = match system {
        System::GitHub => format!("{}\n", json!({ "include": jobs.iter().map(entry).collect::<Value>() })),
        System::GitLab => gitlab(jobs),
        System::Azure => azure(jobs),
        System::Buildkite => buildkite(jobs),
    };

    let name = system.name();
    let (most_jobs, most_bytes) = system.limits();
    let message = if jobs.len() > most_jobs {
        format!("that makes {} jobs, and {name} takes {most_jobs}", jobs.len())
    } else if text.len() > most_bytes {
        format!("the matrix takes {} bytes, and {name} takes {most_bytes}", text.len())
    } else {
        return Ok(text);
    };
    let fix = "try `--group-by arch` or `--group-by toolchain`, or make several matrices with `-d`";
    Err(Finding::error(Code::BadInput, message).fix(fix).into())
}

fn command(Job { name, args, .. }: &Job) -> String {
    // `-C` would move a relative path.
    let report = format!("\"$PWD\"/reports/{name}");
    format!("handheld build {args} --install-missing --report {report}.json --junit {report}.xml")
}

/// A string in JSON is one in YAML too. A job's name has a word before it, as some names are GitLab's own.
fn gitlab(jobs: &[Job]) -> String {
    let job = |job: &Job| {
        let name = Value::from(format!("build {}", job.name));
        let script = Value::from(command(job));
        let key = Value::from(job.cache_key.as_str());
        format!(
            r#"
{name}:
  stage: build
  script: [{script}]
  variables: {{ HANDHELD_CACHE_DIR: $CI_PROJECT_DIR/.handheld-cache, HANDHELD_CACHE_SIZE: 2GiB }}
  cache:
    - {{ key: {key}, paths: [.handheld-cache], when: always }}
    - {{ key: handheld-tool, paths: [.handheld-tool], policy: pull }}
  artifacts: {{ when: always, paths: [reports, out/_screenshots], reports: {{ junit: reports/*.xml }} }}
"#
        )
    };
    // Without it, a child of a merge request's pipeline has no jobs.
    "workflow:\n  rules: [{ when: always }]\n".to_owned() + &jobs.iter().map(job).collect::<String>()
}

fn buildkite(jobs: &[Job]) -> String {
    let step = |job: &Job| {
        let label = Value::from(job.name.as_str());
        // The upload expands variables.
        let command = Value::from(command(job).replace('$', "$$"));
        format!("  - label: {label}\n    command: {command}\n    artifact_paths: [reports/*, out/_screenshots/**/*]\n")
    };
    "steps:\n".to_owned() + &jobs.iter().map(step).collect::<String>()
}

/// A leg's name has letters, digits and `_`, and starts with a letter. Azure ignores case.
fn azure(jobs: &[Job]) -> String {
    let mut taken = HashSet::new();
    let mut legs = Map::new();
    for job in jobs {
        let start = if job.name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "on_" };
        let mut base = start.to_owned() + &job.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        base.truncate(LONGEST_AZURE_NAME - 10);

        let mut name = base.clone();
        let mut number = 1;
        while taken.contains(&name.to_lowercase()) {
            number += 1;
            name = format!("{base}_{number}");
        }
        taken.insert(name.to_lowercase());
        legs.insert(name, json!({ "name": job.name, "args": job.args, "cache_key": job.cache_key }));
    }
    format!("{}\n", Value::Object(legs))
}
