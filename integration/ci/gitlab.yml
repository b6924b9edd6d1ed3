# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL of handheld's repository.
# With handheld's own image as HANDHELD_JOB_IMAGE, the jobs need install nothing.
stages: [plan, devices]

variables:
  HANDHELD_VERSION: 0.1.0
  HANDHELD_JOB_IMAGE: rust:1.95-bookworm

plan:
  stage: plan
  image: $HANDHELD_JOB_IMAGE
  cache: { key: handheld-tool, paths: [.handheld-tool] }
  script:
    # Each job takes handheld from the image, the cache or the release, or else compiles it.
    - |
      cat > setup.yml << 'END'

      default:
        image: $HANDHELD_JOB_IMAGE
        before_script:
          - |
            tool=$CI_PROJECT_DIR/.handheld-tool/$HANDHELD_VERSION && mkdir -p "$tool/bin" && PATH=$PATH:$tool/bin
            command -v handheld ||
              curl -fsSL "${HANDHELD_GIT%.git}/releases/download/v$HANDHELD_VERSION/handheld-x86_64-unknown-linux-gnu.tar.gz" | tar -xzC "$tool/bin" handheld ||
              (cd / && cargo install --locked --root "$tool" --git "${HANDHELD_GIT:?}" --tag "v$HANDHELD_VERSION" handheld)

      report:
        stage: test
        cache: { key: handheld-tool, paths: [.handheld-tool], policy: pull }
        when: always
        script: ["handheld report reports/*.json --html report.html --report report.json"]
        artifacts: { when: always, paths: [report.html, report.json] }
      END
    - eval "$(sed -n '/tool=/,/cargo install/p' setup.yml)"
    - handheld matrix --format gitlab > devices.yml
    - cat setup.yml >> devices.yml
  artifacts: { paths: [devices.yml] }

devices:
  stage: devices
  trigger:
    include: [{ artifact: devices.yml, job: plan }]
    strategy: depend
