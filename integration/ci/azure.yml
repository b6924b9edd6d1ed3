# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL of handheld's repository.
# With handheld's own image as `image`, the jobs need install nothing.
pool:
  vmImage: ubuntu-latest

variables:
  HANDHELD_VERSION: 0.1.0
  image: rust:1.95-bookworm
  # As root, which a container job is not, so that `--install-missing` works.
  in_debian: >-
    docker run --rm --volume "$PWD:/src" --volume "$PIPELINE_WORKSPACE:/workspace" --workdir /src
    --env HANDHELD_CACHE_DIR=/workspace/cache --env HANDHELD_CACHE_SIZE=2GiB ${{ variables.image }}

jobs:
  - job: plan
    steps:
      - task: Cache@2
        inputs:
          path: $(Pipeline.Workspace)/tool
          key: '"handheld-tool" | "$(HANDHELD_VERSION)"'
      - name: plan
        bash: |
          set -e
          bin=$PIPELINE_WORKSPACE/tool/bin && mkdir -p "$bin"
          test -x "$bin/handheld" || $(in_debian) cp /usr/local/bin/handheld /workspace/tool/bin ||
            curl -fsSL "${HANDHELD_GIT%.git}/releases/download/v$HANDHELD_VERSION/handheld-x86_64-unknown-linux-gnu.tar.gz" | tar -xzC "$bin" handheld ||
            $(in_debian) env -C / cargo install --locked --root /workspace/tool --git "${HANDHELD_GIT:?}" --tag "v$HANDHELD_VERSION" handheld
          $(in_debian) /workspace/tool/bin/handheld matrix --format azure > matrix.json
          echo "##vso[task.setvariable variable=matrix;isOutput=true]$(< matrix.json)"
      - publish: $(Pipeline.Workspace)/tool/bin
        artifact: handheld

  - job: build
    dependsOn: plan
    strategy:
      matrix: $[ dependencies.plan.outputs['plan.matrix'] ]
    steps:
      - download: current
        artifact: handheld
      - task: Cache@2
        inputs:
          path: $(Pipeline.Workspace)/cache
          key: '"$(cache_key)" | "$(Build.SourceVersion)"'
          restoreKeys: '"$(cache_key)"'
      - bash: |
          chmod +x "$PIPELINE_WORKSPACE/handheld/handheld"
          $(in_debian) /workspace/handheld/handheld build $(args) --install-missing \
            --report "reports/$(name).json" --junit junit.xml
      - bash: test ! -d out/_screenshots || $(in_debian) cp -r --parents out/_screenshots reports
        condition: succeededOrFailed()
      - task: PublishTestResults@2
        condition: succeededOrFailed()
        inputs: { testResultsFiles: junit.xml, testRunTitle: $(name) }
      - publish: reports
        artifact: job-$(name)-$(System.JobAttempt)
        condition: succeededOrFailed()

  - job: report
    dependsOn: [plan, build]
    condition: and(not(canceled()), eq(dependencies.plan.result, 'Succeeded'))
    steps:
      - checkout: none
      - download: current
      - bash: |
          chmod +x "$PIPELINE_WORKSPACE/handheld/handheld"
          # A job's last attempt takes the place of its others.
          for folder in $(ls -dv "$PIPELINE_WORKSPACE"/job-*); do cp -r "$folder"/. .; done
          $(in_debian) /workspace/handheld/handheld report ./*.json \
            --html all/report.html --report all/report.json
      - publish: all
        artifact: report-$(System.JobAttempt)
        condition: succeededOrFailed()
