# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL of handheld's repository.
# If HANDHELD_IMAGE names handheld's image too, without a tag, the jobs run in that and need install nothing.
name: handheld
on: [push, pull_request]
permissions:
  contents: read
env:
  # Pull requests from forks may get no variables. For those, write the URL here.
  HANDHELD_GIT: ${{ vars.HANDHELD_GIT }}
  HANDHELD_VERSION: 0.1.0

jobs:
  plan:
    runs-on: ubuntu-latest
    container: ${{ vars.HANDHELD_IMAGE && format('{0}:0.1.0', vars.HANDHELD_IMAGE) || 'rust:1.95-bookworm' }}
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/cache@v6
        with:
          path: /tmp/handheld-tool
          key: handheld-tool-${{ env.HANDHELD_VERSION }}
      - name: Take handheld from the cache, the image or the release, or else compile it
        run: |
          mkdir -p /tmp/handheld-tool/bin && cd /tmp/handheld-tool
          test -x bin/handheld || cp /usr/local/bin/handheld bin ||
            curl -fsSL "${HANDHELD_GIT%.git}/releases/download/v$HANDHELD_VERSION/handheld-x86_64-unknown-linux-gnu.tar.gz" | tar -xzC bin handheld ||
            cargo install --locked --root . --git "${HANDHELD_GIT:?}" --tag "v$HANDHELD_VERSION" handheld
      - id: plan
        run: |
          matrix=$(/tmp/handheld-tool/bin/handheld matrix --format github)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with: { name: handheld, path: /tmp/handheld-tool/bin/handheld, overwrite: true }

  build:
    name: ${{ matrix.name }}
    needs: plan
    runs-on: ubuntu-latest
    container: ${{ vars.HANDHELD_IMAGE && format('{0}:0.1.0', vars.HANDHELD_IMAGE) || 'rust:1.95-bookworm' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      HANDHELD_CACHE_DIR: /tmp/handheld-cache
      HANDHELD_CACHE_SIZE: 2GiB
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with: { name: handheld, path: /usr/local/bin }
      - id: cache
        uses: actions/cache/restore@v6
        with:
          path: /tmp/handheld-cache
          key: ${{ matrix.cache-key }}-${{ github.sha }}
          restore-keys: ${{ matrix.cache-key }}-
      # A pull request is held to `budget increase` over the last report of the branch that it is for.
      - uses: actions/cache/restore@v6
        if: github.event_name == 'pull_request'
        with:
          path: /tmp/baseline.json
          key: baseline-${{ matrix.name }}/${{ github.event.pull_request.base.sha }}
          restore-keys: baseline-${{ matrix.name }}/
      - run: |
          chmod +x /usr/local/bin/handheld
          if [ -f /tmp/baseline.json ]; then set -- --baseline /tmp/baseline.json; fi
          handheld build ${{ matrix.args }} "$@" --install-missing --report "reports/${{ matrix.name }}.json"
          cp "reports/${{ matrix.name }}.json" /tmp/baseline.json
      - uses: actions/cache/save@v6
        if: github.event_name == 'push'
        with:
          path: /tmp/baseline.json
          key: baseline-${{ matrix.name }}/${{ github.sha }}
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: /tmp/handheld-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: job-${{ matrix.name }}
          path: |
            reports
            out/_screenshots
          overwrite: true

  report:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/download-artifact@v8
        with: { name: handheld, path: /usr/local/bin }
      - uses: actions/download-artifact@v8
        with: { pattern: job-*, merge-multiple: true }
      - run: |
          chmod +x /usr/local/bin/handheld
          handheld report reports/*.json --html all/report.html --report all/report.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: { name: report, path: all, overwrite: true }
      - name: A job that left no report has failed too
        run: test "${{ needs.build.result }}" = success
