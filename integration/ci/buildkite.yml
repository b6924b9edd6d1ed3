# A step for each device in mobile.kdl. hooks/pre-command installs handheld, from the URL in HANDHELD_GIT.
# The agents need Debian, root or sudo, and Rust 1.95 if there is no binary. Each keeps its own cache between builds.
steps:
  - label: plan
    command: |
      handheld matrix --format buildkite > devices.yml
      buildkite-agent pipeline upload devices.yml

  - wait: ~
    continue_on_failure: true

  - label: report
    command: |
      buildkite-agent artifact download "reports/*.json" .
      buildkite-agent artifact download "out/_screenshots/*" . || echo "no job took a screenshot"
      handheld report reports/*.json --html report.html --report report.json
    artifact_paths: [report.html, report.json]
