# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL that handheld is installed from.
stages: [plan, devices]

plan:
  stage: plan
  image: rust:1.95-bookworm
  cache: { key: handheld-tool, paths: [.handheld-tool] }
  script:
    - (cd / && cargo install --locked --root "$CI_PROJECT_DIR/.handheld-tool" --git "${HANDHELD_GIT:?}" handheld)
    - .handheld-tool/bin/handheld matrix --format gitlab > devices.yml
    - |
      cat >> devices.yml << 'END'

      default:
        image: rust:1.95-bookworm
        before_script:
          - (cd / && cargo install --locked --root "$CI_PROJECT_DIR/.handheld-tool" --git "$HANDHELD_GIT" handheld)
          - install .handheld-tool/bin/handheld /usr/local/bin

      report:
        stage: test
        cache: { key: handheld-tool, paths: [.handheld-tool], policy: pull }
        when: always
        script: ["handheld report reports/*.json --html report.html --report report.json"]
        artifacts: { when: always, paths: [report.html, report.json] }
      END
  artifacts: { paths: [devices.yml] }

devices:
  stage: devices
  trigger:
    include: [{ artifact: devices.yml, job: plan }]
    strategy: depend
